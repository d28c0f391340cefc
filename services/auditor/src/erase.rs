//! Removes an entity's recorded values from everything that lastevent stores.
//!
//! The erasure is recorded first and the trail's values go last, so after a crash `verify` shows
//! that work is left, and every step can be repeated.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::TryStreamExt;
use lastevent::bson::{Bson, Document, doc};
use lastevent::config::Collection;
use lastevent::core::entry::VALUE_FIELDS;
use lastevent::core::raw::OwnedValue;
use lastevent::mongo::{self, watched};
use lastevent::mongodb::Database;
use lastevent::stream::{Checkpoints, Notice};
use lastevent::trail::{AUDIT_WORKER, ambiguous_id, exact_id, id_readings};
use lastevent::{Error, Operation, Result, Trail};
use serde::Serialize;

use crate::keys::SigningKey;
use crate::record::{self, Order};
use crate::streams;

/// Where an entity's values may remain.
pub const OUT_OF_REACH: [&str; 6] = [
    "the oplog and MongoDB's pre-images, until they roll over",
    "backups and snapshots",
    "messages in queues, and what consumers and projections keep (they are sent an Erased event)",
    "exports, and copies in caches",
    "the entity's id, and each entry's actor, type, ids and times, which stay in the trail",
    "other entities' entries that mention this one",
];

#[derive(Clone, Debug)]
pub struct Erasure {
    /// As [`Trail::resolve_id`] takes it.
    pub id: String,
    pub order: Order,
    /// Erase even an entity that still exists, or one of which the trail has no entry.
    pub force: bool,
    /// How long to wait for the collection's streams to pass the present.
    pub timeout: Duration,
}

/// What an erasure removed.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Erased {
    pub entity_id: String,
    /// Of the erasure's own entry.
    pub position: i64,
    pub signed: bool,
    pub entries: u64,
    pub overflow_chunks: u64,
    pub parked_events: u64,
    pub receipts: u64,
    pub streams_told: u64,
    /// Whether the document itself is still there, as only `force` allows.
    pub still_exists: bool,
    pub out_of_reach: &'static [&'static str],
}

/// Erases one entity while the workers run. After any error, calling it again finishes the work.
pub async fn erase(
    database: &Database,
    collection: &Collection,
    erasure: &Erasure,
    key: Option<&SigningKey>,
) -> Result<Erased> {
    if !collection.erasable {
        let remedy = "Its values may be in caches for good. To erase anyway, set erasable = true and purge them";
        return Err(Error::stop(format!("{} is declared with erasable = false", collection.name), remedy));
    }
    erasure.order.check()?;
    let trail = Trail::new(database, collection);
    if let Some(id) = trail.resolve_id(collection, &erasure.id).await? {
        check_gone(database, collection, &id, erasure.force).await?;
    }
    wait_for_streams(database, collection, erasure.timeout).await?;
    // Only now does the trail hold all that happened before the request.
    let id = resolve(&trail, collection, erasure).await?;
    let still_exists = check_gone(database, collection, &id, erasure.force).await?;

    let entity_id = id.value().to_bson()?;
    let event = erasure.order.event(collection, id.value(), Operation::Erasure, mongo::cluster_time(database).await?);
    // Chunks are stored ahead of their entries, so any seen now belong to an earlier entry or to none.
    let mut chunks = BTreeSet::new();
    let list_chunks = async || chunk_ids(&trail, &entity_id).await.map(|ids| chunks.extend(ids));
    let position = record::append(&trail, event, key, list_chunks).await?;

    let others = doc! { "collection": &collection.name, "worker": { "$ne": AUDIT_WORKER } };
    let notice = Notice::entry(&record::stored(&trail, position).await?);
    let streams_told = Checkpoints::new(database).notify(others, &notice).await?;

    // Not watched from here on: an entity can have any number of entries.
    let ours = |more: Document| doc! { "$and": [{ "entityId": { "$eq": &entity_id } }, record::erasable(), more] };
    let parked = mongo::durable::<Document>(database, mongo::PARKED);
    let parked_events =
        parked.delete_many(ours(doc! { "collection": &collection.name, "part": 0 })).await?.deleted_count;
    parked.delete_many(ours(doc! { "collection": &collection.name })).await?;
    let receipts = lastevent::store::receipt::erase(database, &collection.name, entity_id.clone()).await?;
    let overflow_chunks =
        trail.overflow().delete_many(doc! { "_id": { "$in": Vec::from_iter(chunks) } }).await?.deleted_count;
    let values: Document =
        VALUE_FIELDS.iter().chain(&["seal.salt"]).map(|field| (field.to_string(), "".into())).collect();
    let entries =
        trail.entries().update_many(ours(doc! { "_id": { "$lt": position } }), doc! { "$unset": values }).await?;
    Ok(Erased {
        entity_id: exact_id(id.value()),
        position,
        signed: key.is_some(),
        entries: entries.modified_count,
        overflow_chunks,
        parked_events,
        receipts,
        streams_told,
        still_exists,
        out_of_reach: &OUT_OF_REACH,
    })
}

/// A stream that lags would bring values back. One that reads the trail needs no waiting for,
/// since it meets the erasure after whatever it has read.
async fn wait_for_streams(database: &Database, collection: &Collection, timeout: Duration) -> Result<()> {
    let now = mongo::cluster_time(database).await?;
    let live = doc! { "collection": &collection.name, "progress.trail": Bson::Null };
    let behind = streams::wait_for(database, live, timeout, |stream| stream.progress.position.time <= now).await?;
    if behind.is_empty() {
        return Ok(());
    }
    Err(Error::stop(
        format!(
            "nothing was erased: {} did not catch up within {} s, and could bring values back",
            streams::names(&behind),
            timeout.as_secs()
        ),
        "Start the worker, or raise --timeout. If it is retired, run `lastevent forget WORKER COLLECTION`",
    ))
}

async fn resolve(trail: &Trail, collection: &Collection, erasure: &Erasure) -> Result<OwnedValue> {
    match trail.resolve_id(collection, &erasure.id).await? {
        Some(id) => Ok(id),
        None if erasure.force => match &id_readings(&erasure.id, collection.rules.json)[..] {
            [only] => Ok(only.clone()),
            several => Err(ambiguous_id(several)),
        },
        None => Err(Error::stop(
            format!("the trail of {} has no entity with this id", collection.name),
            "Check the id. If its entries are pruned, --force still records the erasure and tells consumers",
        )),
    }
}

/// Whether the document still exists, which is an error unless forced.
async fn check_gone(database: &Database, collection: &Collection, id: &OwnedValue, force: bool) -> Result<bool> {
    let by_id = doc! { "_id": { "$eq": id.value().to_bson()? } };
    let exists = watched(mongo::durable::<Document>(database, &collection.name).count_documents(by_id)).await? > 0;
    if exists && !force {
        return Err(Error::stop(
            "this entity still exists, and its next change would record its values again",
            "Delete it first, or remove the personal fields from it and pass --force",
        ));
    }
    Ok(exists)
}

async fn chunk_ids(trail: &Trail, entity_id: &Bson) -> Result<Vec<String>> {
    let (overflow, ours) = (trail.overflow(), doc! { "entityId": { "$eq": entity_id } });
    let chunks: Vec<_> =
        watched(async { overflow.find(ours).projection(doc! { "_id": 1 }).await?.try_collect().await }).await?;
    chunks.iter().map(|chunk| Ok(chunk.get_str("_id")?.to_owned())).collect()
}
