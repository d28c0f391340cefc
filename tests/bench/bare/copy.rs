//! Appends each post-image to the trail, with the fields that its indexes need: no diff, no seal, no checkpoint.

use anyhow::Result;
use bson::{RawDocument, RawDocumentBuf, rawdoc};
use futures_util::TryStreamExt;
use mongodb::options::WriteConcern;

use super::{Source, changes};

pub async fn run(source: &Source) -> Result<()> {
    let database = source.connect().await?;
    let trail = database.collection::<RawDocumentBuf>(&format!("{}_audit", source.collections[0]));
    let mut positions = 1..;
    let mut batches = source.batches(&database).await?;
    while let Some(batch) = batches.try_next().await? {
        let numbered = changes(&batch)?.into_iter().zip(&mut positions);
        let entries = numbered.map(|(change, position)| entry(change, position)).collect::<Result<Vec<_>>>()?;
        if !entries.is_empty() {
            trail.insert_many(entries).write_concern(WriteConcern::majority()).await?;
        }
    }
    Ok(())
}

fn entry(change: &RawDocument, position: i64) -> Result<RawDocumentBuf> {
    let state = change.get_document("fullDocument")?;
    let event = state.get_document("lastEvent")?;
    let command_id = event.get_str("commandId")?;
    let time = change.get_datetime("wallTime")?;
    Ok(rawdoc! {
        "_id": position,
        "eventId": command_id,
        "sequence": format!("{position:024x}"),
        "entityId": state.get_str("_id")?,
        "version": state.get_i64("version")?,
        "operation": change.get_str("operationType")?,
        "type": event.get_str("type")?,
        "actor": state.get_str("lastModifiedBy")?,
        "commandId": command_id,
        "recordedOn": time,
        "effectiveOn": time,
        "state": state.to_owned(),
    })
}
