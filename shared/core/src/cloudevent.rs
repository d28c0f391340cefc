//! An event as a CloudEvents 1.0 message in structured mode.

use crate::event::Event;
use crate::json::{write_date, write_serde, write_text};
use crate::raw::{OwnedValue, Value};
use crate::rules::Rules;

pub const CONTENT_TYPE: &str = "application/cloudevents+json";

/// How much of an event a message holds. What is left out is named in `data.omitted`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Whole,
    /// For an event larger than the broker takes.
    WithoutState,
    /// For an event whose own data is too large, and for an erased one.
    WithoutValues,
}

/// The CloudEvent's `type`, such as `customer.Relocated`.
pub fn qualified_type(event: &Event, rules: &Rules) -> String {
    [&rules.entity, ".", &event.event_type].concat()
}

/// Appends the message to `out`. `redelivery` marks one that is exempt from order.
pub fn write(out: &mut Vec<u8>, event: &Event, rules: &Rules, detail: Detail, redelivery: Option<&str>) {
    let entity_id = event.entity_id.value();
    out.extend(br#"{"specversion":"1.0""#);
    write_text(key(out, "id"), event.id.hyphenated().encode_lower(&mut [0; 36]).as_bytes());
    text(out, "source", Some(&rules.source));
    text(out, "type", Some(&qualified_type(event, rules)));
    // CloudEvents forbids an empty subject.
    let subject = (!event.is_collection_wide()).then(|| rules.json.text(entity_id)).filter(|text| !text.is_empty());
    text(out, "subject", subject.as_deref());
    write_date(key(out, "time"), event.recorded_on);
    write_text(key(out, "sequence"), &event.sequence.text());
    text(out, "traceparent", event.traceparent.as_deref());
    text(out, "redelivery", redelivery);

    out.extend(br#","datacontenttype":"application/json","data":{"entityId":"#);
    rules.json.write(out, entity_id);
    text(out, "operation", Some(event.operation.as_str()));
    write_serde(key(out, "version"), &event.version);
    write_serde(key(out, "actor"), &event.actor);
    write_serde(key(out, "commandId"), &event.command_id);
    text(out, "correlationId", event.correlation_id.as_deref());
    if event.effective_on != event.recorded_on {
        write_date(key(out, "effectiveOn"), event.effective_on);
    }
    text(out, "corrects", event.corrects.as_deref());
    if detail != Detail::WithoutValues {
        match event.data.as_ref().map(OwnedValue::value) {
            Some(data) => rules.json.write(key(out, "event"), data),
            None => key(out, "event").extend(b"{}"),
        }
    }
    match detail {
        Detail::Whole => {
            rules.json.write(key(out, "changes"), event.changes.as_array());
            rules.json.write(key(out, "state"), event.state.as_deref().map_or(Value::NULL, Value::from));
        }
        Detail::WithoutState => write_serde(key(out, "omitted"), &["changes", "state"]),
        Detail::WithoutValues => write_serde(key(out, "omitted"), &["event", "changes", "state"]),
    }
    out.extend(b"}}");
}

fn key<'o>(out: &'o mut Vec<u8>, name: &str) -> &'o mut Vec<u8> {
    out.extend(b",\"");
    out.extend(name.as_bytes());
    out.extend(b"\":");
    out
}

fn text(out: &mut Vec<u8>, name: &str, value: Option<&str>) {
    if let Some(value) = value {
        write_text(key(out, name), value.as_bytes());
    }
}
