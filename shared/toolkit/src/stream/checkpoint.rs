//! Checkpoints as they are stored, and what operators do to them.

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Document, RawDocument, doc};
use futures_util::TryStreamExt;
use lastevent_core::raw::Value;
use lastevent_core::{Event, Gap, Position};
use mongodb::Database;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::mongo::{self, watched};

pub(super) const FORMAT: i32 = 1;

/// One stream's stored state.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Checkpoint {
    #[serde(rename = "_id")]
    pub stream: String,
    pub format: i32,
    pub worker: String,
    pub collection: String,
    pub collection_uuid: bson::Uuid,
    pub partition: i32,
    pub partitions: i32,
    pub progress: Progress,
    /// Why the stream waits for `resync`.
    pub stopped: Option<Gap>,
    /// What the owner is asked to do next.
    pub notices: Vec<Notice>,
    pub updated_on: DateTime,
}

/// Everything that moves as events are handled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Progress {
    pub position: Position,
    /// Set if the stream reads the trail, not the change stream.
    pub trail: Option<TrailPlace>,
    /// Set while a baseline is under way.
    pub baseline: Option<BaselineProgress>,
    /// Where each partition stood when their number changed, until this stream has passed them all.
    pub earlier_layouts: Vec<Vec<Position>>,
    pub note: Option<Document>,
    /// Counts batches, so that none commits twice.
    pub batch: i64,
    /// The notices that this progress answers.
    #[serde(skip)]
    pub(super) answered: Vec<ObjectId>,
}

/// The last trail entry that was handled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrailPlace {
    pub position: i64,
    /// Its hash in hex, which tells a restored trail from the one that was read.
    pub hash: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BaselineProgress {
    /// Documents read so far.
    pub done: i64,
    /// The collection's estimated size.
    pub total: i64,
    /// Whether `resync` began it.
    pub follows_gap: bool,
    /// The bytes of `{ _id }` for the last document read.
    pub(super) after: Option<Binary>,
}

/// A request to a stream's owner, which sees it with its next checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Notice {
    Baseline {
        id: ObjectId,
    },
    /// The bytes of a trail entry that no change stream shows, such as an erasure.
    Entry {
        id: ObjectId,
        entry: Binary,
    },
    /// Record a gap and stop.
    Gap {
        id: ObjectId,
        cause: Gap,
    },
}

impl Notice {
    pub fn baseline() -> Self {
        Self::Baseline { id: ObjectId::new() }
    }

    pub fn entry(entry: &RawDocument) -> Self {
        Self::Entry { id: ObjectId::new(), entry: binary(entry.as_bytes()) }
    }

    pub(super) fn gap(cause: Gap) -> Self {
        Self::Gap { id: ObjectId::new(), cause }
    }

    pub(super) fn id(&self) -> ObjectId {
        let (Self::Baseline { id } | Self::Entry { id, .. } | Self::Gap { id, .. }) = self;
        *id
    }
}

pub(super) fn binary(bytes: &[u8]) -> Binary {
    Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: bytes.to_vec() }
}

impl Progress {
    /// The position that orders this stream's own source.
    pub(super) fn place(&self) -> Position {
        self.trail.as_ref().map_or(self.position, |trail| Position { handled: trail.position, ..Position::default() })
    }

    /// Whether a partition of an earlier layout already handled the entity's change at `place`.
    pub(super) fn was_handled(&self, entity_id: Value<'_>, place: Position) -> bool {
        self.earlier_layouts.iter().any(|layout| place <= layout[Event::partition_of(entity_id, layout.len())])
    }

    pub(super) fn forget_passed_layouts(&mut self) {
        let place = self.place();
        self.earlier_layouts.retain(|layout| layout.iter().any(|position| *position > place));
    }
}

impl Checkpoint {
    /// Whether the entity belongs to this stream's partition.
    pub fn covers(&self, entity_id: Value<'_>) -> bool {
        Event::partition_of(entity_id, self.partitions as usize) == self.partition as usize
    }

    pub(super) fn read(stored: Document) -> Result<Self> {
        match stored.get_i32("format") {
            Ok(format) if format > FORMAT => Err(Error::newer_format(
                format!("the checkpoint of {}", stored.get_str("_id").unwrap_or_default()),
                format.into(),
            )),
            _ => Ok(bson::deserialize_from_document(stored)?),
        }
    }
}

/// The checkpoints of all streams in a database.
#[derive(Clone)]
pub struct Checkpoints {
    pub(super) database: Database,
    pub(super) stored: mongodb::Collection<Document>,
}

impl Checkpoints {
    pub const COLLECTION: &str = "lastevent_checkpoints";

    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), stored: mongo::durable(database, Self::COLLECTION) }
    }

    /// The checkpoints that match a filter such as `{ collection, worker }`, by name.
    pub async fn find(&self, filter: Document) -> Result<Vec<Checkpoint>> {
        let stored: Vec<_> =
            watched(async { self.stored.find(filter).sort(doc! { "_id": 1 }).await?.try_collect().await }).await?;
        stored.into_iter().map(Checkpoint::read).collect()
    }

    /// Leaves a notice with each matching stream that follows the change stream, and counts them.
    pub async fn notify(&self, mut filter: Document, notice: &Notice) -> Result<u64> {
        filter.insert("progress.trail", Bson::Null);
        let push = doc! { "$push": { "notices": bson::serialize_to_bson(notice)? } };
        Ok(watched(self.stored.update_many(filter, push)).await?.matched_count)
    }

    /// Lets the collection's stopped streams go on from now, with a baseline. Returns their names.
    ///
    /// Running streams are left alone, since moving them would skip events.
    pub async fn resync(&self, collection: &str) -> Result<Vec<String>> {
        let is_stopped = doc! { "collection": collection, "stopped": { "$ne": null } };
        let stopped = self.find(is_stopped.clone()).await?;
        if !stopped.is_empty() {
            let uuid = mongo::ensure_images(&self.database, collection).await?.uuid;
            let position = Position::before(mongo::cluster_time(&self.database).await?.next());
            let baseline = Some(BaselineProgress { follows_gap: true, ..BaselineProgress::default() });
            let progress = Progress { position, baseline, ..Progress::default() };
            let restart = doc! { "stopped": null, "fence": null, "collectionUuid": uuid, "progress": bson::serialize_to_bson(&progress)? };
            watched(self.stored.update_many(is_stopped, doc! { "$set": restart })).await?;
        }
        Ok(stopped.into_iter().map(|checkpoint| checkpoint.stream).collect())
    }

    /// Forgets the matching streams, such as those of a retired worker, and counts them.
    pub async fn remove(&self, filter: Document) -> Result<usize> {
        let names: Vec<_> = self.find(filter).await?.into_iter().map(|checkpoint| checkpoint.stream).collect();
        let by_name = doc! { "_id": { "$in": &names } };
        let leases = super::Leases::new(&self.database);
        leases.end_sessions(by_name.clone()).await?;
        watched(leases.stored.delete_many(by_name.clone())).await?;
        watched(self.stored.delete_many(by_name)).await?;
        Ok(names.len())
    }
}
