//! Reads the trail in order and counts its entries: no hash, no check.

use anyhow::Result;
use bson::{RawDocumentBuf, doc};
use futures_util::TryStreamExt;

use super::{Source, changes};

pub async fn run(source: &Source) -> Result<()> {
    let trail = source.connect().await?.collection::<RawDocumentBuf>(&format!("{}_audit", source.collections[0]));
    let (mut batches, mut entries) = (trail.find(doc! {}).sort(doc! { "_id": 1 }).batch().await?, 0);
    while let Some(batch) = batches.try_next().await? {
        entries += changes(&batch)?.len();
    }
    println!("{}", serde_json::json!({ "entries": entries }));
    Ok(())
}
