//! The read model: each customer as queries show it, with a count of its events.

use lastevent::bson::{RawDocumentBuf, rawdoc};
use lastevent::mongodb::Database;
use lastevent::projection::{Projection, Writes};
use lastevent::{Config, Entity, Event, Operation, Result};

use crate::customer::Customer;
use crate::queries::queries;

/// The view that readers query.
pub const NAME: &str = "customer_summaries";

/// Raise it whenever [`summarize`] changes, to rebuild.
pub const VERSION: u32 = 1;

const FIELDS: [&str; 5] = ["name", "email", "address", "creditLimit", "tier"];

pub fn projection(config: &Config, database: &Database) -> Result<Projection> {
    let projection = Projection::new(database, config.collection(Customer::COLLECTION)?, NAME, summarize);
    Ok(projection.version(VERSION).indexes(queries(database).indexes()))
}

pub fn summarize(event: &Event, writes: &mut Writes) -> Result<()> {
    let id = &event.entity_id;
    match (event.operation, &event.state) {
        (Operation::Delete | Operation::Erasure, _) | (Operation::Baseline, None) => writes.delete(id),
        // A baseline is the state as found, and may repeat, so it is not counted.
        (Operation::Baseline, Some(state)) => writes.set(id, &summary(event, state))?,
        (_, Some(state)) => {
            writes.set(id, &summary(event, state))?;
            writes.increment(id, "events", 1);
        }
        // A gap, or an erased entry. The customer's next event brings its whole state.
        (_, None) => {}
    }
    Ok(())
}

/// With the version and the command's id, a query's ETag is the one that commands expect.
fn summary(event: &Event, state: &RawDocumentBuf) -> RawDocumentBuf {
    let mut summary = rawdoc! { "version": event.version.unwrap_or(0) };
    let stamp = event.command_id.as_deref().map_or_else(RawDocumentBuf::new, |id| rawdoc! { "commandId": id });
    summary.append(lastevent::bson::raw::cstr!("lastEvent"), stamp);
    for (name, value) in state.iter().flatten().filter(|(name, _)| FIELDS.contains(&name.as_str())) {
        summary.append(name, value);
    }
    summary
}
