//! The erasures and the anchor that excuse what is missing from earlier entries.
//!
//! They are read ahead of the chain and taken on trust there; the chain checks each when it gets to it.

use foldhash::HashMap;
use futures_util::TryStreamExt;
use lastevent::bson::{RawDocument, doc};
use lastevent::core::entity_key;
use lastevent::core::raw::Value;
use lastevent::{Result, Trail};

use crate::anchor::Anchor;
use crate::record;

#[derive(Default)]
pub(crate) struct Excuses {
    /// The position of each erased entity's last erasure.
    erasures: HashMap<Vec<u8>, i64>,
    /// The last anchor, by its position.
    pub anchor: Option<(i64, Anchor)>,
    /// The position of the last excuse.
    pub last: i64,
    /// How far [`refresh`](Self::refresh) has looked.
    pub read_through: i64,
}

impl Excuses {
    /// Takes note of an entry, if it is an erasure or a whole anchor.
    pub fn learn(&mut self, entry: &RawDocument) {
        let field = |key| Value::from(entry).get(key).unwrap_or(Value::NULL);
        let Some(position) = field("_id").as_integer() else { return };
        match field("operation").as_str() {
            Some("erasure") => {
                let last = self.erasures.entry(entity_key(field("entityId"))).or_default();
                *last = position.max(*last);
            }
            Some("anchor") if self.anchor_position() < Some(position) => {
                self.anchor = Anchor::read(entry).map(|anchor| (position, anchor)).or(self.anchor.take());
            }
            _ => return,
        }
        self.last = self.last.max(position);
    }

    /// Reads those that were appended since the last call.
    pub async fn refresh(&mut self, trail: &Trail) -> Result<()> {
        // Not `Trail::tip`, which refuses a malformed entry.
        let last = doc! { "filter": { "_id": { "$gt": 0 } }, "sort": { "_id": -1 }, "projection": { "_id": 1 } };
        let last = trail.find(1, last).await?.pop();
        let tip = last.map_or(0, |last| last.value().get("_id").and_then(Value::as_integer).unwrap_or(i64::MAX));
        if tip <= self.read_through {
            return Ok(());
        }
        let new = doc! { "$gt": self.read_through, "$lte": tip };
        let filter = doc! { "_id": new, "operation": { "$in": record::OPERATIONS.as_slice() } };
        // Not watched: a restored copy may lack the index.
        let mut found = trail.entries().find(filter).projection(doc! { "entityId": 1, "operation": 1 }).await?;
        let mut last_anchor = None;
        while let Some(entry) = found.try_next().await? {
            self.learn(&entry);
            if entry.get_str("operation").is_ok_and(|operation| operation == "anchor") {
                last_anchor = last_anchor.max(Value::from(&entry).get("_id").and_then(Value::as_integer));
            }
        }
        if let Some(position) = last_anchor {
            self.learn(&record::stored(trail, position).await?);
        }
        self.read_through = tip;
        Ok(())
    }

    pub fn anchor_position(&self) -> Option<i64> {
        self.anchor.as_ref().map(|(position, _)| *position)
    }

    /// The position of the entity's last erasure, if that comes after `position`.
    pub fn erasure_after(&self, entity_id: Value<'_>, position: i64) -> Option<i64> {
        if self.erasures.is_empty() {
            return None;
        }
        self.erasures.get(&entity_key(entity_id)).copied().filter(|erasure| *erasure > position)
    }
}
