//! Appends each post-image to the trail, with the fields that its indexes need: no diff, no seal, no checkpoint.

use anyhow::Result;
use bson::{DateTime, RawArrayBuf, RawDocument, RawDocumentBuf, doc, rawdoc};
use futures_util::TryStreamExt;
use mongodb::options::WriteConcern;
use mongodb::{Collection, Database};

use super::{BATCH_SIZE, Source, changes};

pub async fn run(source: &Source) -> Result<()> {
    let database = source.connect().await?;
    let trail = trail(&database, source);
    let mut positions = 1..;
    let mut batches = source.batches(&database).await?;
    while let Some(batch) = batches.try_next().await? {
        let numbered = changes(&batch)?.into_iter().zip(&mut positions);
        append(&trail, numbered.map(|(change, position)| change_entry(change, position))).await?;
    }
    Ok(())
}

/// The same for the documents that exist, read with one plain cursor.
pub async fn scan(source: &Source) -> Result<()> {
    let database = source.connect().await?;
    let trail = trail(&database, source);
    let documents = database.collection::<RawDocumentBuf>(&source.collections[0]);
    let mut positions = 1..;
    let mut batches = documents.find(doc! {}).sort(doc! { "_id": 1 }).batch_size(BATCH_SIZE).batch().await?;
    while let Some(batch) = batches.try_next().await? {
        let numbered = changes(&batch)?.into_iter().zip(&mut positions);
        append(
            &trail,
            numbered.map(|(state, position)| entry(state, "baseline", RawArrayBuf::new(), DateTime::now(), position)),
        )
        .await?;
    }
    // The meter reads its figures from a running process.
    std::future::pending().await
}

fn trail(database: &Database, source: &Source) -> Collection<RawDocumentBuf> {
    database.collection(&format!("{}_audit", source.collections[0]))
}

async fn append(
    trail: &Collection<RawDocumentBuf>,
    entries: impl Iterator<Item = Result<RawDocumentBuf>>,
) -> Result<()> {
    let entries = entries.collect::<Result<Vec<_>>>()?;
    if !entries.is_empty() {
        trail.insert_many(entries).write_concern(WriteConcern::majority()).await?;
    }
    Ok(())
}

fn change_entry(change: &RawDocument, position: i64) -> Result<RawDocumentBuf> {
    let state = change.get_document("fullDocument")?;
    entry(state, change.get_str("operationType")?, paths(change, state)?, change.get_datetime("wallTime")?, position)
}

fn entry(
    state: &RawDocument,
    operation: &str,
    paths: RawArrayBuf,
    time: DateTime,
    position: i64,
) -> Result<RawDocumentBuf> {
    let event = state.get_document("lastEvent")?;
    let command_id = event.get_str("commandId")?;
    Ok(rawdoc! {
        "_id": position,
        "eventId": command_id,
        "sequence": format!("{position:024x}"),
        "entityId": state.get_str("_id")?,
        "version": state.get_i64("version")?,
        "operation": operation,
        "type": event.get_str("type")?,
        "actor": state.get_str("lastModifiedBy")?,
        "commandId": command_id,
        "recordedOn": time,
        "effectiveOn": time,
        "paths": paths,
        "state": state.to_owned(),
    })
}

/// The written fields and their parents, so that the index on `paths` gets as many keys as ours.
fn paths(change: &RawDocument, state: &RawDocument) -> Result<RawArrayBuf> {
    const STAMP: [&str; 4] = ["version", "lastModifiedOn", "lastModifiedBy", "lastEvent"];
    let written = change.get_document("updateDescription").and_then(|update| update.get_document("updatedFields"));
    let mut paths = RawArrayBuf::new();
    for field in written.unwrap_or(state).iter_elements() {
        let path = field?.key().as_str();
        if !STAMP.iter().any(|name| path.starts_with(name)) {
            path.match_indices('.').for_each(|(end, _)| paths.push(&path[..=end]));
            paths.push(path);
        }
    }
    Ok(paths)
}
