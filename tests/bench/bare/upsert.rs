//! Keeps each document's latest state in another collection, and counts the changes.

use anyhow::Result;
use bson::{RawArrayBuf, rawdoc};
use futures_util::TryStreamExt;
use lastevent::projection::{Projection, Writes};
use lastevent::{Config, Event};

use super::{Source, changes};

/// Where both contenders write. The document `COUNTER` holds the number of `events`.
pub const COLLECTION: &str = "copies.v1";
pub const COUNTER: &str = "counter";

/// With no diff, no transaction and no checkpoint.
pub async fn run(source: &Source) -> Result<()> {
    let database = source.connect().await?;
    let mut batches = source.batches(&database).await?;
    while let Some(batch) = batches.try_next().await? {
        let (changes, mut updates) = (changes(&batch)?, RawArrayBuf::new());
        for change in &changes {
            let state = change.get_document("fullDocument")?;
            updates.push(rawdoc! { "q": { "_id": state.get_str("_id")? }, "u": state.to_owned(), "upsert": true });
        }
        let count = i64::try_from(changes.len())?;
        updates.push(rawdoc! { "q": { "_id": COUNTER }, "u": { "$inc": { "events": count } }, "upsert": true });
        let command = rawdoc! { "update": COLLECTION, "updates": updates, "writeConcern": { "w": "majority" } };
        lastevent::mongo::run(&database, command).await?;
    }
    Ok(())
}

/// The same job as a user would write it.
pub async fn projection(config: &Config) -> Result<Projection> {
    let copy = |event: &Event, writes: &mut Writes| {
        writes.increment(COUNTER, "events", 1);
        writes.put(&event.entity_id, &event.state)
    };
    Ok(Projection::new(&config.mongodb.connect().await?, &config.collections[0], "copies", copy))
}
