//! The entries that an operator adds beside the audit worker's: erasures and anchors.
//!
//! Both excuse something missing from the trail, so both are signed where there is a key.

use std::time::{Duration, Instant};

use lastevent::bson::{Bson, Document, RawDocument, doc};
use lastevent::config::Collection;
use lastevent::core::entry::{self, Entry};
use lastevent::core::raw::{OwnedValue, Value, Writer};
use lastevent::core::seal::{Hash, Seal};
use lastevent::core::{ClusterTime, Sequence};
use lastevent::mongo::{self, code};
use lastevent::trail::Tip;
use lastevent::{Error, Event, Operation, Result, Trail};

use crate::keys::{PublicKeys, SigningKey};

const MAX_ACTOR_BYTES: usize = 256;
const MAX_REASON_BYTES: usize = 4096;

/// How long to compete with a busy audit worker for the next position.
const APPEND_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) const OPERATIONS: [&str; 2] = ["erasure", "anchor"];

/// Who asks for an erasure or a prune, and why.
#[derive(Clone, Debug)]
pub struct Order {
    pub actor: String,
    pub reason: Option<String>,
}

impl Order {
    pub(crate) fn check(&self) -> Result<()> {
        let texts = [("actor", Some(&self.actor), MAX_ACTOR_BYTES), ("reason", self.reason.as_ref(), MAX_REASON_BYTES)];
        for (name, text, max_bytes) in texts {
            if text.is_some_and(|text| text.trim().is_empty() || text.len() > max_bytes) {
                return Err(Error::stop(
                    format!("the {name} is blank or too long"),
                    format!("Give --{name} a text of up to {max_bytes} bytes"),
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn event(
        &self,
        collection: &Collection,
        id: Value<'_>,
        operation: Operation,
        now: ClusterTime,
    ) -> Event {
        let event = Event::new(&collection.rules.source, id, Sequence::after_changes_at(now), operation, now.date());
        Event { actor: Some(self.actor.clone()), reason: self.reason.clone(), ..event }
    }
}

/// Appends the event and returns its position.
///
/// `on_attempt` runs after each reading of the tip, so what it sees includes every earlier entry.
pub(crate) async fn append(
    trail: &Trail,
    mut event: Event,
    key: Option<&SigningKey>,
    mut on_attempt: impl AsyncFnMut() -> Result<()>,
) -> Result<i64> {
    let started = Instant::now();
    loop {
        let last = trail.last().await?;
        on_attempt().await?;
        // A cluster time only knows its second, and a record must not predate those before it.
        event.recorded_on =
            last.as_ref().map_or(event.recorded_on, |last| last.event.recorded_on.max(event.recorded_on));
        event.effective_on = event.recorded_on;
        let tip = Tip::at(last.as_ref());
        let signed = key.map(|key| signed(&event, tip, key));
        match trail.append(tip, &[signed.as_ref().unwrap_or(&event)]).await {
            Err(error) if error.server_code() == Some(code::DUPLICATE_KEY) => {}
            appended => return appended.map(|tip| tip.position),
        }
        if started.elapsed() > APPEND_PATIENCE {
            return Err(Error::stop(
                "the audit worker kept taking the next position",
                "Try again when it is less busy",
            ));
        }
    }
}

fn signed(event: &Event, tip: Tip, key: &SigningKey) -> Event {
    let draft = entry::seal(event, tip.position + 1, tip.hash, Default::default());
    let whole = entry::with_overflow(&draft.document, &draft.overflow.unwrap_or_default());
    let mut data = Writer::new();
    data.fields_of(event.data.as_ref().map_or(Value::NULL, OwnedValue::value));
    data.binary("signature", &key.sign(&statement(&whole, tip.hash)));
    Event { data: Some(data.finish().into()), ..event.clone() }
}

pub(crate) fn signature(entry: &RawDocument) -> Option<&[u8]> {
    Some(Value::from(entry).get("event")?.get("signature")?.as_binary()?.1)
}

pub(crate) fn is_signed_by(entry: &RawDocument, seal: &Seal, keys: &PublicKeys) -> bool {
    signature(entry).is_some_and(|signature| keys.accept(&statement(entry, seal.previous), signature))
}

/// What is signed. With `previous` in it, a signature fits one place in one trail.
fn statement(entry: &RawDocument, previous: Hash) -> Vec<u8> {
    let entry = Value::from(entry);
    let outer = entry.fields().filter(|field| !matches!(field.key, b"event" | b"seal" | b"overflow"));
    let inner = entry.get("event").unwrap_or(Value::NULL).fields().filter(|field| field.key != b"signature");
    let mut statement = [&b"lastevent record 1\n"[..], &previous].concat();
    outer.chain(inner).for_each(|field| statement.extend(field.encoded));
    statement
}

/// Whether erasing its entity removes this entry's values. [`erasable`] says the same as a filter.
pub(crate) fn is_erasable(operation: &str, entity_id: Value<'_>) -> bool {
    !(OPERATIONS.contains(&operation) || operation == "gap" && entity_id.is_null())
}

/// Matches the entries and parked events that are about an entity's values.
pub(crate) fn erasable() -> Document {
    doc! { "operation": { "$nin": OPERATIONS.as_slice() }, "$nor": [{ "operation": "gap", "entityId": Bson::Null }] }
}

/// The last entry before `position` that the audit worker wrote, without its values.
pub(crate) async fn last_audited(trail: &Trail, position: i64) -> Result<Option<Entry>> {
    let filter = doc! { "_id": { "$lt": position }, "operation": { "$nin": OPERATIONS.as_slice() } };
    let options =
        doc! { "filter": filter, "sort": { "_id": -1 }, "hint": "_id_", "projection": Trail::without_values() };
    trail.find(1, options).await?.first().map(|stored| trail.read(stored)).transpose()
}

/// The whole entry at `position`, which was there a moment ago.
pub(crate) async fn stored(trail: &Trail, position: i64) -> Result<mongo::Raw> {
    let found = trail.find(1, doc! { "filter": { "_id": position } }).await?.pop();
    found.ok_or_else(|| Error::stop(format!("entry {position} has just disappeared"), "Run `lastevent verify`"))
}
