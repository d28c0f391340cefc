//! One change stream, as the server gives it.
//!
//! The driver's `watch()` can skip events when it resumes, so streams are opened here, always by cluster time.

use std::time::Duration;

use bson::doc;
use lastevent_core::ClusterTime;
use lastevent_core::raw::Writer;
use mongodb::Database;
use mongodb::options::{ReadConcern, ReadPreference};
use mongodb::raw_batch_cursor::RawBatchCursor;

use crate::error::Result;
use crate::mongo::Raw;

/// Twice as many are no faster, and take 13 MB more with documents of 1 KB.
pub(super) const BATCH_SIZE: u32 = 1000;

/// How long the server holds an empty reply, and so how fresh an idle stream's position is.
const MAX_AWAIT: Duration = Duration::from_millis(500);

/// Opens a change stream on the collections. `lean` drops the list of updated fields wherever the
/// images make it needless: that costs the server time, but the list alone can pass 16 MB.
pub(super) async fn open(database: &Database, names: &[&str], from: ClusterTime, lean: bool) -> Result<RawBatchCursor> {
    // With "required" images, one missing image would block the stream for good.
    let mut pipeline = vec![doc! { "$changeStream": {
        "startAtOperationTime": from,
        "fullDocument": "whenAvailable",
        "fullDocumentBeforeChange": "whenAvailable",
        "showExpandedEvents": true,
    } }];
    if names.len() > 1 {
        let ours = doc! { "$in": names };
        pipeline.push(doc! { "$match": { "$or": [{ "ns.coll": &ours }, { "operationType": "rename", "to.coll": &ours }, { "operationType": "dropDatabase" }] } });
    }
    if lean {
        pipeline.push(doc! { "$set": { "updateDescription": { "$cond": ["$fullDocumentBeforeChange", "$$REMOVE", "$updateDescription"] } } });
    }
    pipeline.push(doc! { "$changeStreamSplitLargeEvent": {} });
    let collection = database.collection::<bson::Document>(names[0]);
    let aggregate = if names.len() > 1 { database.aggregate(pipeline) } else { collection.aggregate(pipeline) };
    let aggregate = aggregate.batch_size(BATCH_SIZE).max_await_time(MAX_AWAIT).read_concern(ReadConcern::majority());
    Ok(aggregate.selection_criteria(ReadPreference::Primary.into()).batch().await?)
}

/// Puts together a change that the server split because it is over 16 MB.
#[derive(Default)]
pub(super) struct Fragments(Option<Writer>);

impl Fragments {
    pub fn join(&mut self, document: Raw) -> Option<Raw> {
        let Some(split) = document.value().get("splitEvent") else { return Some(document) };
        self.0.get_or_insert_default().fields_of(document.value());
        self.0.take_if(|_| split.get("fragment") == split.get("of")).map(|whole| whole.finish().into())
    }
}
