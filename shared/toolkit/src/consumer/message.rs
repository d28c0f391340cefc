//! A CloudEvent, as a handler sees it.

use lastevent_core::Operation;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Failure, variant};
use crate::{Request, Time};

/// What a message says, in terms of the consumer's enum `E`.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind<E> {
    /// A type for which `E` has a variant.
    Event(E),
    /// Any other type: a newer one, `Unattributed`, `Deleted` or `Baseline`.
    Other,
    /// A type in `E` whose data the message lacks, because it was too large or has been erased.
    Omitted,
    /// Events are missing: for this entity or, if the entity's id is empty, for the whole collection.
    Gap,
    /// The entity's values were erased. Erase your copies too.
    Erasure,
}

/// One event from the queue.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message<E> {
    pub kind: Kind<E>,
    /// The same for every delivery of this event.
    pub id: String,
    /// Such as `/shop/customers`.
    pub source: String,
    /// Such as `customer.Relocated`.
    pub event_type: String,
    /// The entity's id as text.
    pub entity_id: String,
    /// Sorts as text in the order of the entity's changes.
    pub sequence: String,
    pub operation: Operation,
    pub version: Option<i64>,
    pub actor: Option<String>,
    pub command_id: Option<String>,
    pub correlation_id: Option<String>,
    /// The `commandId` of the command that was wrong.
    pub corrects: Option<String>,
    pub recorded_on: Time,
    pub effective_on: Time,
    /// The trace context to pass on to whatever the handler calls.
    pub traceparent: Option<String>,
    /// Set on a replay and on a retry of a parked event, which may come out of order.
    pub redelivery: Option<String>,
    /// Which of `event`, `changes` and `state` the message lacks.
    pub omitted: Vec<String>,
    data: Option<Box<RawValue>>,
    changes: Option<Box<RawValue>>,
    state: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Envelope {
    id: String,
    source: String,
    r#type: String,
    #[serde(default)]
    subject: String,
    time: Time,
    sequence: String,
    traceparent: Option<String>,
    redelivery: Option<String>,
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    operation: Operation,
    version: Option<i64>,
    actor: Option<String>,
    command_id: Option<String>,
    correlation_id: Option<String>,
    corrects: Option<String>,
    effective_on: Option<Date>,
    #[serde(default)]
    omitted: Vec<String>,
    event: Option<Box<RawValue>>,
    changes: Option<Box<RawValue>>,
    state: Option<Box<RawValue>>,
}

/// A date outside RFC 3339's years is sent as milliseconds.
#[derive(Deserialize)]
#[serde(untagged)]
enum Date {
    Milliseconds(i64),
    Text(Time),
}

impl<E: DeserializeOwned> Message<E> {
    /// Reads the body of a message about one of `entities`.
    ///
    /// The error says what is wrong in words of its own, since serde's would quote values.
    pub(super) fn parse(body: &[u8], entities: &[String]) -> Result<Self, String> {
        let envelope: Envelope = serde_json::from_slice(body)
            .map_err(|error| format!("it is not a lastevent message (at column {})", error.column()))?;
        let Envelope { id, source, r#type, subject, time, sequence, traceparent, redelivery, data } = envelope;
        if uuid::Uuid::try_parse(&id).is_err() {
            return Err("its id is not a UUID".into());
        }
        Ok(Self {
            kind: data.kind(&r#type, entities)?,
            id,
            source,
            event_type: r#type,
            entity_id: subject,
            sequence,
            operation: data.operation,
            version: data.version,
            actor: data.actor,
            command_id: data.command_id,
            correlation_id: data.correlation_id,
            corrects: data.corrects,
            recorded_on: time,
            effective_on: data.effective_on.map_or(time, |date| match date {
                Date::Milliseconds(count) => Time(bson::DateTime::from_millis(count)),
                Date::Text(time) => time,
            }),
            traceparent,
            redelivery,
            omitted: data.omitted,
            data: data.event,
            changes: data.changes,
            state: data.state,
        })
    }
}

impl Data {
    fn kind<E: DeserializeOwned>(&self, event_type: &str, entities: &[String]) -> Result<Kind<E>, String> {
        match self.operation {
            Operation::Gap => return Ok(Kind::Gap),
            Operation::Erasure => return Ok(Kind::Erasure),
            _ => {}
        }
        let unprefixed =
            entities.iter().filter_map(|entity| event_type.strip_prefix(entity.as_str())?.strip_prefix('.'));
        let name = unprefixed.min_by_key(|name| name.len()).unwrap_or(event_type);
        match variant::read([event_type, name], self.event.as_deref().unwrap_or(RawValue::NULL)) {
            Ok(event) => Ok(event.map_or(Kind::Other, Kind::Event)),
            Err(_) if self.omitted.iter().any(|part| part == "event") => Ok(Kind::Omitted),
            Err(error) => Err(misfit::<E>("event", &error)),
        }
    }
}

impl<E> Message<E> {
    /// The entity after the change, as far as it is published; for a delete, its last state.
    pub fn state<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        read_part("state", &self.state)
    }

    /// The JSON Patch from the previous state, as `json_patch::Patch` or any type of that shape.
    pub fn changes<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        read_part("changes", &self.changes)
    }

    /// What the event carries, also for a type that is not in `E`, and for a gap.
    pub fn data<T: DeserializeOwned>(&self) -> Result<Option<T>, Failure> {
        read_part("event", &self.data)
    }

    /// A gap in the whole collection comes after every earlier message and before every later one.
    pub(super) fn is_barrier(&self) -> bool {
        self.operation == Operation::Gap && self.entity_id.is_empty()
    }
}

fn read_part<T: DeserializeOwned>(name: &str, part: &Option<Box<RawValue>>) -> Result<Option<T>, Failure> {
    let read = part.as_deref().map(T::deserialize).transpose();
    read.map_err(|error| Failure::fault(misfit::<T>(name, &error)))
}

/// Of serde's messages, only that about a missing field is sure to quote no value.
fn misfit<T>(part: &str, error: &serde_json::Error) -> String {
    let detail = Some(error.to_string()).filter(|text| text.starts_with("missing field"));
    let detail = detail.unwrap_or_else(|| format!("a value of another type at column {}", error.column()));
    format!("data.{part} does not fit {}: {detail}", std::any::type_name::<T>())
}

impl<I> Request<I> {
    /// Makes this the reaction to a message: the event's id is the idempotency key, and its
    /// correlation id and trace go on. For a second command on one collection, set another key.
    pub fn caused_by<E>(self, message: &Message<E>) -> Self {
        let correlation_id = message.correlation_id.as_ref().or(message.command_id.as_ref()).unwrap_or(&message.id);
        let request = self.idempotency_key(&message.id).correlation_id(correlation_id);
        match &message.traceparent {
            Some(traceparent) => request.traceparent(traceparent),
            None => request,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    enum Heard {
        Closed,
        #[serde(rename = "shop.order.Closed")]
        OrderClosed,
        Relocated {
            city: String,
        },
    }

    fn kind(event_type: &str, mut data: Value) -> Result<Kind<Heard>, String> {
        data.as_object_mut().unwrap().entry("operation").or_insert("update".into());
        let body = json!({
            "id": uuid::Uuid::nil().to_string(), "source": "/shop/customers", "type": event_type, "novel": 1,
            "time": "2027-01-02T10:00:00.000Z", "sequence": "1", "data": data,
        });
        Message::parse(body.to_string().as_bytes(), &["customer".into(), "shop.order".into()]).map(|read| read.kind)
    }

    #[test]
    fn unknown_types_and_fields_are_no_error() {
        let data = json!({ "event": { "city": "Graz", "floor": 3 }, "novel": true, "effectiveOn": i64::MAX });
        assert_eq!(kind("customer.Relocated", data.clone()), Ok(Kind::Event(Heard::Relocated { city: "Graz".into() })));
        assert_eq!(kind("customer.Closed", data.clone()), Ok(Kind::Event(Heard::Closed)));
        assert_eq!(kind("customer.Merged", data), Ok(Kind::Other));
    }

    #[test]
    fn a_variant_with_the_whole_type_comes_first() {
        assert_eq!(kind("shop.order.Closed", json!({})), Ok(Kind::Event(Heard::OrderClosed)));
    }

    #[test]
    fn omitted_data_is_told_from_data_that_does_not_fit() {
        assert_eq!(kind("customer.Relocated", json!({ "omitted": ["event"] })), Ok(Kind::Omitted));
        assert_eq!(kind("customer.Closed", json!({ "omitted": ["event"] })), Ok(Kind::Event(Heard::Closed)));
        assert!(kind("customer.Relocated", json!({ "event": {} })).unwrap_err().contains("missing field `city`"));
        assert!(!kind("customer.Relocated", json!({ "event": { "city": 8010 } })).unwrap_err().contains("8010"));
    }

    #[test]
    fn the_operation_makes_a_gap_and_not_the_name() {
        assert_eq!(kind("customer.Gap", json!({})), Ok(Kind::Other));
        assert_eq!(kind("customer.Gap", json!({ "operation": "gap" })), Ok(Kind::Gap));
    }
}
