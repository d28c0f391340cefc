//! The one event type that every source yields and every handler takes.

use std::borrow::Borrow;
use std::sync::Arc;

use bson::{DateTime, RawDocumentBuf};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::changes::Changes;
use crate::raw::{OwnedValue, Value, Writer};
use crate::sequence::Sequence;

/// The same for one record in every worker, restart and replay, and different for any two records.
pub type EventId = uuid::Uuid;

/// What a record says about its entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    Insert,
    Update,
    Delete,
    /// The state as found, not a change. Without a state, the entity was found to be gone.
    Baseline,
    /// Something is known to be missing, for one entity or (with a null id) for all.
    Gap,
    /// The entity's recorded values were erased; whoever holds copies should erase them too.
    Erasure,
    /// What `prune` left of the trail's older part. It has a null id and exists only in the trail:
    /// no handler and no message ever holds one.
    Anchor,
}

impl Operation {
    pub const ALL: [Self; 7] =
        [Self::Insert, Self::Update, Self::Delete, Self::Baseline, Self::Gap, Self::Erasure, Self::Anchor];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Baseline => "baseline",
            Self::Gap => "gap",
            Self::Erasure => "erasure",
            Self::Anchor => "anchor",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|operation| operation.as_str() == text)
    }

    /// Gaps and erasures pass every filter.
    pub fn is_always_delivered(self) -> bool {
        matches!(self, Self::Gap | Self::Erasure)
    }
}

/// One thing that happened to one entity. Secrets are already masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: EventId,
    pub sequence: Sequence,
    /// The document's `_id`; null for a gap in the whole collection.
    pub entity_id: OwnedValue,
    pub operation: Operation,
    /// Such as `Relocated`, without the entity's prefix.
    pub event_type: String,
    pub version: Option<i64>,
    pub actor: Option<String>,
    pub command_id: Option<String>,
    pub correlation_id: Option<String>,
    pub traceparent: Option<String>,
    /// When MongoDB committed the change.
    pub recorded_on: DateTime,
    /// When it took effect in the business; `recorded_on` unless the command said otherwise.
    pub effective_on: DateTime,
    /// The `commandId` of the command that was wrong.
    pub corrects: Option<String>,
    pub reason: Option<String>,
    /// What the event carries: `event` in a message and in the trail.
    pub data: Option<OwnedValue>,
    /// The top-level fields as the corrected command should have set them.
    pub corrected: Option<OwnedValue>,
    pub changes: Changes,
    /// The document after the change, without the stamp; for a delete, its last state.
    pub state: Option<Arc<RawDocumentBuf>>,
}

impl Event {
    /// The type of a write that no command accounts for.
    pub const UNATTRIBUTED: &str = "Unattributed";

    /// A record with no actor and no values. `source` names the collection, as [`Rules::source`](crate::Rules::source) does.
    pub fn new(
        source: &str,
        entity_id: Value<'_>,
        sequence: Sequence,
        operation: Operation,
        recorded_on: DateTime,
    ) -> Self {
        let digest = Sha256::new()
            .chain_update(source)
            .chain_update([0])
            .chain_update(sequence.text())
            .chain_update(operation.as_str())
            .chain_update(entity_key(entity_id))
            .finalize();
        let event_type = match operation {
            Operation::Insert | Operation::Update => Self::UNATTRIBUTED,
            Operation::Delete => "Deleted",
            Operation::Baseline => "Baseline",
            Operation::Gap => "Gap",
            Operation::Erasure => "Erased",
            Operation::Anchor => "Pruned",
        };
        Self {
            id: uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid(),
            sequence,
            entity_id: entity_id.into(),
            operation,
            event_type: event_type.into(),
            version: None,
            actor: None,
            command_id: None,
            correlation_id: None,
            traceparent: None,
            recorded_on,
            effective_on: recorded_on,
            corrects: None,
            reason: None,
            data: None,
            corrected: None,
            changes: Changes::default(),
            state: None,
        }
    }

    /// Whether the record is about the whole collection, not one entity.
    pub fn is_collection_wide(&self) -> bool {
        self.operation == Operation::Gap && self.entity_id.value().is_null()
    }

    /// Which of `count` partitions the entity belongs to. Checkpoints depend on it, so it never changes.
    pub fn partition_of(entity_id: Value<'_>, count: usize) -> usize {
        if count <= 1 {
            return 0;
        }
        let digest = Sha256::digest(entity_key(entity_id));
        u32::from_be_bytes(std::array::from_fn(|index| digest[index])) as usize % count
    }

    /// The state as a Rust type, if the record has one.
    pub fn state_as<T: DeserializeOwned>(&self) -> bson::error::Result<Option<T>> {
        self.state.as_deref().map(|state| bson::deserialize_from_slice(state.as_bytes())).transpose()
    }

    /// The event as the enum that the command returned; `None` if no variant fits.
    pub fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        let mut tagged = Writer::new();
        tagged.value(self.event_type.replace('\0', ""), self.data.as_ref().map_or(Value::NULL, OwnedValue::value));
        let with_data = bson::deserialize_from_slice(tagged.finish().as_bytes());
        with_data.or_else(|_| bson::deserialize_from_bson(self.event_type.as_str().into())).ok()
    }

    /// About how many bytes the record takes, for bounding batches.
    pub fn size(&self) -> usize {
        let values = [&self.data, &self.corrected].into_iter().flatten().map(|value| value.value().bytes.len());
        let state = self.state.as_deref().map_or(0, |state| state.as_bytes().len());
        size_of::<Self>() + state + self.changes.as_array().bytes.len() + values.sum::<usize>()
    }

    /// Splits events into runs that are small enough to render at once. One command's events share
    /// their state in memory, but each repeats it once rendered.
    pub fn portions<E: Borrow<Self>>(events: &[E]) -> impl Iterator<Item = &[E]> {
        const PORTION_BYTES: usize = 16 << 20;
        let mut bytes = 0;
        events.chunk_by(move |event, _| {
            bytes += event.borrow().size();
            let has_room = bytes < PORTION_BYTES;
            bytes *= usize::from(has_room);
            has_room
        })
    }
}

/// Bytes that identify an entity. MongoDB takes 7, `NumberLong(7)` and 7.0 for the same `_id`.
pub fn entity_key(id: Value<'_>) -> Vec<u8> {
    match id.as_integer() {
        Some(number) => [&[0][..], &number.to_le_bytes()].concat(),
        None => [&[id.kind as u8][..], id.bytes].concat(),
    }
}
