//! Reads a collection in `_id` order, each chunk as of the time that its stream has reached.
//!
//! A chunk is thus in true order with the changes around it, and needs no lock and no waiting.

use bson::{Document, RawDocument, rawdoc};
use lastevent_core::ClusterTime;
use lastevent_core::raw::{Value, Writer};
use mongodb::Database;

use super::checkpoint::{BaselineProgress, binary};
use crate::error::Result;
use crate::mongo::{self, Raw, code, watched};

const CHUNK_DOCUMENTS: usize = 2000;

/// The next documents as they stood at `time`; none at the end.
///
/// `None` if the server keeps no snapshot that old, until the stream has caught up.
pub(super) async fn next_chunk(
    database: &Database,
    collection: &str,
    time: ClusterTime,
    progress: &mut BaselineProgress,
) -> Result<Option<Vec<Raw>>> {
    if progress.after.is_none() {
        progress.total = watched(database.collection::<Document>(collection).estimated_document_count()).await? as i64;
    }
    let after = progress.after.as_ref().and_then(|after| RawDocument::from_bytes(&after.bytes).ok()).map(Value::from);
    let by_id = rawdoc! { "_id": 1 };
    let concern = rawdoc! { "level": "snapshot", "atClusterTime": bson::Timestamp::from(time) };
    let found = mongo::find_page(database, collection, CHUNK_DOCUMENTS, |find| {
        find.value("sort", (&by_id).into()).value("hint", (&by_id).into()).value("readConcern", (&concern).into());
        if let Some((after, id)) = after.and_then(|after| Some((after, after.get("_id")?))) {
            // An index bound, because `$gt` matches only ids of one BSON type.
            find.value("min", after)
                .document("filter", |filter| _ = filter.document("_id", |not| _ = not.value("$ne", id)));
        }
    });
    let documents = match found.await {
        Err(error) if error.server_code().is_some_and(|code| code::NO_SNAPSHOT.contains(&code)) => return Ok(None),
        found => found?,
    };
    if let Some(id) = documents.last().and_then(|last| last.value().get("_id")) {
        let mut after = Writer::new();
        after.value("_id", id);
        progress.after = Some(binary(after.finish().as_bytes()));
        progress.done += documents.len() as i64;
    }
    Ok(Some(documents))
}
