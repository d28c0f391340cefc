//! Finds the entities that disappeared during a gap.

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use lastevent::bson::{RawDocumentBuf, doc};
use lastevent::core::raw::Value;
use lastevent::core::{ClusterTime, Rules, Sequence};
use lastevent::{Error, Event, Operation, Result, Trail};

/// A baseline record without a state for each entity that was alive before the last gap and has
/// no entry since, although a baseline completed at `time`.
pub(crate) async fn markers(
    trail: &Trail,
    rules: &Rules,
    time: ClusterTime,
) -> Result<BoxStream<'static, Result<Event>>> {
    let last_gap = trail
        .find(1, doc! { "filter": { "entityId": null, "operation": "gap" }, "sort": { "_id": -1 }, "hint": "entityId" })
        .await?;
    let Some(gap) = last_gap.first().map(|stored| trail.read(stored)).transpose()? else {
        return Ok(futures_util::stream::empty().boxed());
    };
    let recorded_on = trail.last().await?.map_or(time.date(), |last| last.event.recorded_on.max(time.date()));
    let pipeline = [
        doc! { "$sort": { "entityId": -1, "_id": -1 } },
        doc! { "$group": {
            "_id": "$entityId",
            "position": { "$first": "$_id" },
            "operation": { "$first": "$operation" },
            "hasState": { "$first": { "$or": ["$state", "$overflow"] } },
        } },
        doc! { "$match": { "position": { "$lt": gap.position }, "operation": { "$ne": "delete" }, "$or": [{ "hasState": true }, { "operation": "gap" }] } },
    ];
    // Not watched: it reads one entry for each entity that ever existed.
    let vanished = trail.entries().aggregate(pipeline).allow_disk_use(true).with_type::<RawDocumentBuf>().await?;
    let source = rules.source.clone();
    let marker = move |entity: RawDocumentBuf| {
        let id = Value::from(&entity).get("_id").unwrap_or(Value::NULL);
        Event::new(&source, id, Sequence::after_changes_at(time), Operation::Baseline, recorded_on)
    };
    Ok(vanished.map_ok(marker).map_err(Error::from).boxed())
}
