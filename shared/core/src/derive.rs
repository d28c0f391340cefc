//! Turns one collection's change stream into events, the same way on every reading.

use std::sync::Arc;

use bson::{DateTime, RawDocument};
use foldhash::HashMap;

use crate::event::{Event, Operation, entity_key};
use crate::gap::Gap;
use crate::raw::Value;
use crate::rules::{Rules, Write};
use crate::sequence::{ClusterTime, Position, Sequence};

/// Reads changes in stream order and skips those before its position.
///
/// A cursor must deliver each cluster time from its first change, since that is what makes
/// positions and ordinals repeatable. Call [`reopened`](Self::reopened) for each new cursor.
pub struct Deriver {
    rules: Arc<Rules>,
    collection_uuid: [u8; 16],
    position: Position,
    /// The place of the last change read, handled or not.
    read: Position,
    changes_per_entity: HashMap<Vec<u8>, u32>,
}

impl Deriver {
    pub fn new(rules: Arc<Rules>, collection_uuid: [u8; 16], position: Position) -> Self {
        Self { rules, collection_uuid, position, read: Position::default(), changes_per_entity: HashMap::default() }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn reopened(&mut self) {
        self.read = Position::default();
    }

    /// Notes that no change before `time` is still to come.
    pub fn advance_to(&mut self, time: ClusterTime) {
        self.position = self.position.max(Position::before(time));
    }

    /// Appends the records of one change, if `is_wanted` says so for its entity and position.
    ///
    /// If the change ends the collection's history, appends a gap and returns its cause.
    pub fn derive(
        &mut self,
        change: &RawDocument,
        is_wanted: impl Fn(Value<'_>, Position) -> bool,
        out: &mut Vec<Event>,
    ) -> Option<Gap> {
        let change = Parts::new(change);
        let time = change.cluster_time.filter(|time| *time >= self.position.time)?;
        let recorded_on = change.wall_time.unwrap_or(time.date());
        if let Some(cause) = self.breach(&change) {
            out.push(self.rules.collection_gap(cause, time, recorded_on));
            return Some(cause);
        }
        let (operation, has_images) = match change.operation_type {
            "insert" => (Operation::Insert, change.after.is_document()),
            "update" | "replace" => (Operation::Update, change.before.is_document() && change.after.is_document()),
            "delete" => (Operation::Delete, change.before.is_document()),
            _ => return None,
        };
        let sequence = self.count(time, change.entity_id);
        if self.read <= self.position {
            return None;
        }
        self.position = self.read;
        if is_wanted(change.entity_id, self.position) {
            let Parts { entity_id, before, after, .. } = change;
            let write = Write { entity_id, sequence, recorded_on, operation, before, after };
            if has_images {
                self.rules.record(&write, out);
            } else {
                out.push(self.rules.entity_gap(&write, change.description));
            }
        }
        None
    }

    fn breach(&self, change: &Parts<'_>) -> Option<Gap> {
        let is_other_collection = change.collection_uuid.is_some_and(|uuid| uuid != self.collection_uuid);
        match change.operation_type {
            "drop" | "dropDatabase" => Some(Gap::Dropped),
            "rename" if !is_other_collection => Some(Gap::Renamed),
            "create" => Some(Gap::Replaced),
            _ => is_other_collection.then_some(Gap::Replaced),
        }
    }

    fn count(&mut self, time: ClusterTime, entity_id: Value<'_>) -> Sequence {
        if self.read.time != time {
            self.read = Position::before(time);
            self.changes_per_entity.clear();
            // Clearing costs as much as the map's capacity, which one huge transaction inflates.
            self.changes_per_entity.shrink_to(512);
        }
        self.read.handled += 1;
        let earlier_changes = self.changes_per_entity.entry(entity_key(entity_id)).or_default();
        *earlier_changes += 1;
        Sequence { time, ordinal: *earlier_changes - 1, index: 0 }
    }
}

/// The fields of a change stream document, found in one pass.
struct Parts<'a> {
    operation_type: &'a str,
    cluster_time: Option<ClusterTime>,
    wall_time: Option<DateTime>,
    collection_uuid: Option<&'a [u8]>,
    entity_id: Value<'a>,
    before: Value<'a>,
    after: Value<'a>,
    description: Value<'a>,
}

impl<'a> Parts<'a> {
    fn new(change: &'a RawDocument) -> Self {
        let mut parts = Self {
            operation_type: "",
            cluster_time: None,
            wall_time: None,
            collection_uuid: None,
            entity_id: Value::NULL,
            before: Value::NULL,
            after: Value::NULL,
            description: Value::NULL,
        };
        for field in Value::from(change).fields() {
            let value = field.value;
            match field.key {
                b"operationType" => parts.operation_type = value.as_str().unwrap_or_default(),
                b"clusterTime" => parts.cluster_time = ClusterTime::from_value(value),
                b"wallTime" => parts.wall_time = value.as_date(),
                b"collectionUUID" => parts.collection_uuid = value.as_binary().map(|(_, bytes)| bytes),
                b"documentKey" => parts.entity_id = value.get("_id").unwrap_or(Value::NULL),
                b"fullDocumentBeforeChange" => parts.before = value,
                b"fullDocument" => parts.after = value,
                b"updateDescription" => parts.description = value,
                _ => {}
            }
        }
        parts
    }
}
