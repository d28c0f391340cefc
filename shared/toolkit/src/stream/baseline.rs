//! Reads a collection in `_id` order, each chunk as of the time that its stream has reached.
//!
//! A chunk is thus in true order with the changes around it, and needs no lock and no waiting.

use bson::spec::ElementType;
use bson::{Document, RawBson, RawDocument, rawdoc};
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
    let documents = match page_after(database, collection, time, after).await {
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

/// `after` is a document that holds only an `_id`.
async fn page_after(
    database: &Database,
    collection: &str,
    time: ClusterTime,
    after: Option<Value<'_>>,
) -> Result<Vec<Raw>> {
    let concern = rawdoc! { "level": "snapshot", "atClusterTime": bson::Timestamp::from(time) };
    let in_order = rawdoc! { "sort": { "_id": 1 }, "hint": { "_id": 1 }, "readConcern": concern };
    let Some((after, id)) = after.and_then(|after| Some((after, after.get("_id")?))) else {
        return mongo::find_page(database, collection, CHUNK_DOCUMENTS, |find| _ = find.fields_of((&in_order).into()))
            .await;
    };
    if id.kind == ElementType::MaxKey {
        return Ok(Vec::new());
    }
    let page = mongo::find_page(database, collection, CHUNK_DOCUMENTS, |find| {
        // An index bound, because `$gt` matches only ids of one BSON type.
        find.fields_of((&in_order).into()).value("min", after);
        find.document("filter", |filter| _ = filter.document("_id", |not| _ = not.value("$ne", id)));
    });
    let page = page.await?;
    if !page.is_empty() {
        return Ok(page);
    }
    // A scan from an index bound ends just before MaxKey, which is a legal id.
    let last = rawdoc! { "filter": { "_id": RawBson::MaxKey } };
    mongo::find_page(database, collection, 1, |find| _ = find.fields_of((&in_order).into()).fields_of((&last).into()))
        .await
}
