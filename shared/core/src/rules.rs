//! What one collection's documents mean, and the records that follow from a write to it.

use std::collections::BTreeMap;

use bson::{DateTime, RawDocument, RawDocumentBuf, doc};

use crate::attribution::{self, Credit};
use crate::diff::diff_fields;
use crate::event::{Event, Operation};
use crate::gap::Gap;
use crate::json::Json;
use crate::raw::{OwnedValue, Value};
use crate::secret::{Secrets, write_masked};
use crate::sequence::{ClusterTime, Sequence};
use crate::stamp::{Image, StampNames, short_text};

/// How to read one collection.
#[derive(Clone, Debug)]
pub struct Rules {
    /// `/database/collection`: the CloudEvent's `source`, and part of every event id.
    pub source: String,
    /// The prefix of event types on the bus.
    pub entity: String,
    pub stamp: StampNames,
    /// Names for event types that are stored as numbers.
    pub event_types: BTreeMap<i64, String>,
    pub secrets: Secrets,
    pub json: Json,
}

/// One write to one document, with the images that its operation needs.
pub(crate) struct Write<'a> {
    pub entity_id: Value<'a>,
    pub sequence: Sequence,
    pub recorded_on: DateTime,
    pub operation: Operation,
    pub before: Value<'a>,
    pub after: Value<'a>,
}

impl Rules {
    /// The rules for documents as the library writes them, with no secrets.
    pub fn new(source: impl Into<String>, entity: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            entity: entity.into(),
            stamp: StampNames::default(),
            event_types: BTreeMap::new(),
            secrets: Secrets::default(),
            json: Json::default(),
        }
    }

    /// An event's type without the entity in front, which it has where people copy it from a message.
    pub fn bare_type<'t>(&self, name: &'t str) -> &'t str {
        name.strip_prefix(&self.entity).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name)
    }

    /// The record of a document as it stood after all changes at `time`.
    pub fn baseline(&self, document: &RawDocument, time: ClusterTime, recorded_on: DateTime) -> Event {
        let (document, sequence) = (Value::from(document), Sequence::after_changes_at(time));
        let image = Image::new(document, &self.stamp);
        let entity_id = document.get("_id").unwrap_or(Value::NULL);
        let event = Event::new(&self.source, entity_id, sequence, Operation::Baseline, recorded_on);
        Event { version: image.version, state: Some(self.secrets.mask_state(&image.state)), ..event }
    }

    /// The record that changes to any entity may be missing from `time` on.
    pub fn collection_gap(&self, cause: Gap, time: ClusterTime, recorded_on: DateTime) -> Event {
        let event =
            Event::new(&self.source, Value::NULL, Sequence::after_changes_at(time), Operation::Gap, recorded_on);
        Event { data: gap_data(cause, doc! {}), ..event }
    }

    /// The record of a write without its images: which paths changed, and no values.
    pub(crate) fn entity_gap(&self, write: &Write<'_>, description: Value<'_>) -> Event {
        let part = |key| description.get(key).unwrap_or(Value::NULL);
        let updated = part("updatedFields").fields().map(|field| field.key);
        let removed = part("removedFields").items().filter_map(Value::as_text);
        let truncated = part("truncatedArrays").items().filter_map(|array| array.get("field")?.as_text());
        let in_state =
            |path: &&[u8]| !path.split(|&byte| byte == b'.').next().is_some_and(|key| self.stamp.includes(key));
        let mut paths: Vec<_> = updated
            .chain(removed)
            .chain(truncated)
            .filter(in_state)
            .map(|path| self.secrets.visible_pointer(path))
            .collect();
        paths.sort();
        paths.dedup();
        let event = Event::new(&self.source, write.entity_id, write.sequence, Operation::Gap, write.recorded_on);
        Event {
            data: gap_data(Gap::ImagesMissing, doc! { "operation": write.operation.as_str(), "paths": paths }),
            ..event
        }
    }

    pub(crate) fn record(&self, write: &Write<'_>, out: &mut Vec<Event>) {
        let (before, after) = (Image::new(write.before, &self.stamp), Image::new(write.after, &self.stamp));
        let state_changes = || diff_fields(&before.state, &after.state, &self.secrets.state());
        let (image, changes, mut credit) = match write.operation {
            Operation::Insert => (&after, state_changes(), attribution::of_insert(&after, self)),
            Operation::Update => (&after, state_changes(), attribution::of_update(&before, &after, self)),
            _ => (&before, Default::default(), attribution::of_delete(&before, self)),
        };
        if write.operation == Operation::Update
            && credit.take_if(|credit| credit.command.deletes).is_some()
            && changes.is_empty()
        {
            // Only the mark for the delete that follows, which carries the event.
            return;
        }
        let state = self.secrets.mask_state(&image.state);
        let new_record = |index: usize, operation| {
            let sequence = Sequence { index: index as u16, ..write.sequence };
            let event = Event::new(&self.source, write.entity_id, sequence, operation, write.recorded_on);
            Event { version: image.version, state: Some(state.clone()), ..event }
        };
        let Some(mut credit) = credit else {
            return out.push(Event { changes, ..new_record(0, write.operation) });
        };
        let events = std::mem::take(&mut credit.command.events);
        let last = events.len() - 1;
        for (index, (event_type, data)) in events.into_iter().enumerate() {
            // One record creates the entity, and one ends it, so that they can be counted.
            let own_index = if write.operation == Operation::Insert { 0 } else { last };
            let operation = if index == own_index { write.operation } else { Operation::Update };
            out.push(self.credited(Event { event_type, data, ..new_record(index, operation) }, &credit));
        }
        let last = out.last_mut().expect("a command has an event");
        last.changes = changes;
        last.corrected = (credit.command.corrected)
            .map(|fields| OwnedValue::written(|out| write_masked(out, b"", fields, &self.secrets.state(), &[])));
    }

    fn credited(&self, event: Event, Credit { command, actor }: &Credit<'_>) -> Event {
        let text = |value: Option<Value<'_>>| value.map(|value| short_text(value, self));
        Event {
            actor: text(*actor),
            command_id: text(command.id),
            correlation_id: text(command.correlation_id),
            traceparent: text(command.traceparent),
            corrects: text(command.corrects),
            reason: command.reason.map(|reason| self.json.text(reason)),
            effective_on: command.effective_on.unwrap_or(event.recorded_on),
            ..event
        }
    }
}

fn gap_data(cause: Gap, details: bson::Document) -> Option<OwnedValue> {
    let mut data = doc! { "cause": bson::serialize_to_bson(&cause).ok()?, "message": cause.to_string() };
    data.extend(details);
    RawDocumentBuf::try_from(&data).ok().map(OwnedValue::from)
}
