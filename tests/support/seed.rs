//! Long trails, written directly, since the audit worker is not what is under test.

use std::sync::Arc;

use bson::{DateTime, RawDocumentBuf, Timestamp, rawdoc};
use lastevent::config::Collection;
use lastevent::core::raw::Value;
use lastevent::core::{Sequence, diff};
use lastevent::{Event, Operation, Result, Trail};
use mongodb::Database;

/// Each entity of a seeded trail has this many entries, spread over the whole of it.
pub const SEEDED_VERSIONS: usize = 20;

/// When the seeded entry at a position was recorded: three to a second, from the start of 2025.
pub fn seeded_time(position: usize) -> DateTime {
    DateTime::from_millis(1_735_689_600_000 + (position / 3) as i64 * 1000)
}

/// Appends `count` entries for the entities `c-0`, `c-1` …, by the actors `u-0` to `u-96` in turn.
///
/// Every fourth version is `Relocated`, with a new `/address/city`; other updates change `/creditLimit`.
pub async fn seed_trail(database: &Database, collection: &Collection, count: usize) -> Result<()> {
    let trail = Trail::new(database, collection);
    trail.prepare().await?;
    let (mut tip, entities) = (trail.tip().await?, count.div_ceil(SEEDED_VERSIONS));
    let first = tip.position as usize + 1;
    for start in (0..count).step_by(5000) {
        let event = |index| event(collection, first + index, index % entities, index / entities + 1);
        let events: Vec<_> = (start..count.min(start + 5000)).map(event).collect();
        tip = trail.append(tip, &Vec::from_iter(&events)).await?;
    }
    Ok(())
}

fn event(collection: &Collection, position: usize, entity: usize, version: usize) -> Event {
    let (operation, event_type, before) = match version {
        1 => (Operation::Insert, "Registered", RawDocumentBuf::new()),
        _ if version.is_multiple_of(4) => (Operation::Update, "Relocated", state(entity, version - 1)),
        _ => (Operation::Update, "CreditLimitChanged", state(entity, version - 1)),
    };
    let after = state(entity, version);
    let id = Value::from(&after).get("_id").expect("a state has an id");
    let sequence = Sequence::after_changes_at(Timestamp { time: 1, increment: position as u32 }.into());
    let blank = Event::new(&collection.rules.source, id, sequence, operation, seeded_time(position));
    Event {
        event_type: event_type.into(),
        version: Some(version as i64),
        actor: Some(format!("u-{}", position % 97)),
        command_id: Some(format!("command-{position}")),
        changes: diff(&before, &after),
        state: Some(Arc::new(after)),
        ..blank
    }
}

fn state(entity: usize, version: usize) -> RawDocumentBuf {
    rawdoc! {
        "_id": format!("c-{entity}"),
        "name": format!("Example {entity} Ltd"),
        "email": format!("office-{entity}@example.com"),
        "address": { "street": "1 Main Street", "city": format!("City {}", version / 4), "country": "AT" },
        "creditLimit": 1000 * (version - version / 4) as i64,
    }
}
