//! An entry as its readers get it.

use std::borrow::Cow;

use lastevent::core::Json;
use lastevent::core::entry::Entry;
use lastevent::core::raw::{OwnedValue, Value};
use lastevent::trail::exact_id;
use lastevent::{Event, Operation, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// A stored value, which serializes as plain JSON with all its digits.
#[derive(Clone, Debug)]
pub struct Plain {
    pub value: OwnedValue,
    json: Json,
}

impl Plain {
    pub(crate) fn new(value: impl Into<OwnedValue>, json: Json) -> Self {
        Self { value: value.into(), json }
    }
}

impl Serialize for Plain {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_verbatim(self.json.to_string(self.value.value()).as_bytes(), serializer)
    }
}

impl JsonSchema for Plain {
    fn schema_name() -> Cow<'static, str> {
        "Value".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "description": "Any stored value, as plain JSON" })
    }
}

/// An entry with its links to corrections.
#[derive(Clone, Debug)]
pub struct Record {
    pub entry: Entry,
    /// The last entry of the command that this one corrects.
    pub corrects_position: Option<i64>,
    pub corrected_by: Vec<i64>,
    pub(crate) values: Values,
    json: Json,
}

/// Whether a record shows its entry's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Values {
    Shown,
    /// Not asked for. Nothing is shown that erasure could change.
    Hidden,
    /// Asked for, but the page has no room for them.
    Omitted,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Header<'a> {
    position: i64,
    event_id: &'a str,
    sequence: Cow<'a, str>,
    /// Text that names exactly this entity in a URL or a command.
    entity_key: Option<String>,
    version: Option<i64>,
    operation: &'a str,
    #[serde(rename = "type")]
    event_type: &'a str,
    actor: Option<&'a str>,
    command_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<&'a str>,
    recorded_on: Time,
    effective_on: Time,
    /// The `commandId` of the command that was wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    corrects: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    corrects_position: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    corrected_by: Option<&'a [i64]>,
    hash: &'a str,
    /// Erasure has removed the values.
    #[serde(skip_serializing_if = "Option::is_none")]
    erased: Option<bool>,
    /// The page had no room for the values: read the entry by its position.
    #[serde(skip_serializing_if = "Option::is_none")]
    omitted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
}

impl Record {
    pub(crate) fn new(entry: Entry, json: Json) -> Self {
        Self { entry, corrects_position: None, corrected_by: Vec::new(), values: Values::Shown, json }
    }

    /// The entity's id as people read it; `None` for an entry about the whole collection.
    pub fn subject(&self) -> Option<String> {
        entity_of(&self.entry.event).map(|id| self.json.text(id))
    }

    /// Appends the record as one line of JSON, without the line break.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let Entry { position, event, seal } = &self.entry;
        let (mut id, sequence, mut hash) = ([0; 36], event.sequence.text(), const_hex::Buffer::<32>::new());
        let is_shown = self.values == Values::Shown;
        let header = Header {
            position: *position,
            event_id: event.id.hyphenated().encode_lower(&mut id),
            sequence: String::from_utf8_lossy(&sequence),
            entity_key: entity_of(event).map(exact_id),
            version: event.version,
            operation: event.operation.as_str(),
            event_type: &event.event_type,
            actor: event.actor.as_deref(),
            command_id: event.command_id.as_deref(),
            correlation_id: event.correlation_id.as_deref(),
            traceparent: event.traceparent.as_deref(),
            recorded_on: Time(event.recorded_on),
            effective_on: Time(event.effective_on),
            corrects: event.corrects.as_deref(),
            corrects_position: self.corrects_position,
            corrected_by: Some(&self.corrected_by[..]).filter(|positions| !positions.is_empty()),
            hash: hash.format(&seal.hash),
            erased: (is_shown && self.entry.is_erased()).then_some(true),
            omitted: (self.values == Values::Omitted).then_some(true),
            reason: event.reason.as_deref().filter(|_| is_shown),
        };
        serde_json::to_writer(&mut *out, &header).expect("text and numbers always serialize into memory");
        // The values go straight from BSON into the still open object, which exports depend on for speed.
        out.pop();
        let mut append = |key: &str, value: Option<Value<'_>>| {
            if let Some(value) = value {
                [",\"", key, "\":"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
                self.json.write(out, value);
            }
        };
        append("entityId", Some(event.entity_id.value()));
        if is_shown && !self.entry.is_erased() {
            append("event", event.data.as_ref().map(OwnedValue::value));
            append("corrected", event.corrected.as_ref().map(OwnedValue::value));
            append("changes", Some(event.changes.as_array()));
            append("state", event.state.as_deref().map(Value::from));
        }
        out.push(b'}');
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut out = Vec::with_capacity(1024);
        self.write_json(&mut out);
        serialize_verbatim(&out, serializer)
    }
}

impl JsonSchema for Record {
    fn schema_name() -> Cow<'static, str> {
        "Entry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Header::json_schema(generator).to_value();
        for key in ["entityId", "event", "corrected", "changes", "state"] {
            schema["properties"][key] = generator.subschema_for::<Plain>().to_value();
        }
        schema.try_into().expect("an object is a schema")
    }
}

fn entity_of(event: &Event) -> Option<Value<'_>> {
    (!event.is_collection_wide() && event.operation != Operation::Anchor).then(|| event.entity_id.value())
}

fn serialize_verbatim<S: Serializer>(json: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_slice::<&RawValue>(json).map_err(serde::ser::Error::custom)?.serialize(serializer)
}
