//! What every message has, and the types that the workers make themselves.

use lastevent_core::{Event, Operation};
use serde_json::{Value, json};

use super::EventType;

pub(super) const PROMISES: &str = "CloudEvents 1.0 in structured mode. Delivery is at least once: deduplicate by `id`. \
    First deliveries keep each entity's order. Expect new event types and fields.";

pub(super) fn schema() -> Value {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let nullable = |kind: &str, description: &str| json!({ "type": [kind, "null"], "description": description });
    let change = json!({
        "type": "object",
        "required": ["op", "path"],
        "properties": { "op": { "enum": ["add", "remove", "replace"] }, "path": text("A JSON Pointer"), "old": {}, "value": {} },
    });
    let data = json!({
        "type": "object",
        "required": ["entityId", "operation", "version", "actor", "commandId"],
        "properties": {
            "entityId": { "description": "The document's _id; null for a gap in the whole collection" },
            "operation": { "enum": Operation::ALL },
            "version": nullable("integer", "The entity's version after the command"),
            "actor": nullable("string", "Who sent the command"),
            "commandId": nullable("string", "Shared by the events of one command"),
            "correlationId": text("As the command's sender gave it"),
            "effectiveOn": {
                "type": ["string", "integer"],
                "description": "When it took effect, if not at `time`: RFC 3339, or milliseconds outside its years",
            },
            "corrects": text("The commandId of the command that was wrong"),
            "event": { "description": "What the event carries" },
            "changes": { "type": "array", "items": change, "description": "An RFC 6902 patch from the previous state" },
            "state": nullable("object", "The document after the change; for a delete, its last state"),
            "omitted": {
                "type": "array",
                "items": { "enum": ["event", "changes", "state"] },
                "description": "The parts left out because they were too large or have been erased",
            },
        },
    });
    json!({
        "type": "object",
        "required": ["specversion", "id", "source", "type", "time", "sequence", "datacontenttype", "data"],
        "properties": {
            "specversion": { "const": "1.0" },
            "id": { "type": "string", "format": "uuid", "description": "The same in every delivery and replay" },
            "source": text("/DATABASE/COLLECTION"),
            "type": text("ENTITY.TYPE, which is also the routing key"),
            "subject": text("The entity's id as text"),
            "time": { "type": "string", "format": "date-time", "description": "When MongoDB committed the change" },
            "sequence": text("Sorts as text in the order of one entity's changes"),
            "traceparent": text("The command's W3C trace context"),
            "redelivery": text("Set on a message that is exempt from order, such as a replay"),
            "datacontenttype": { "const": "application/json" },
            "data": data,
        },
    })
}

/// The types of records that no command accounts for.
pub(super) fn derived_types() -> [EventType; 3] {
    use Operation::{Baseline, Delete, Insert, Update};
    [
        built_in(Event::UNATTRIBUTED, "A write that skipped the service", &[Insert, Update], json!({})),
        built_in("Deleted", "A delete that skipped the service", &[Delete], json!({})),
        built_in("Baseline", "The state as found; without a state, the entity is gone", &[Baseline], json!({})),
    ]
}

/// The types that pass every filter.
pub(super) fn notices() -> [EventType; 2] {
    let gap = json!({
        "type": "object",
        "required": ["cause"],
        "properties": {
            "cause": { "type": "string" },
            "message": { "type": "string" },
            "paths": { "type": "array", "items": { "type": "string" } },
        },
    });
    [
        built_in("Gap", "Events are missing, for one entity or for all", &[Operation::Gap], gap),
        built_in("Erased", "The entity's values were erased: erase your copies", &[Operation::Erasure], json!({})),
    ]
}

fn built_in(name: &str, summary: &str, operations: &[Operation], event: Value) -> EventType {
    let data = json!({ "properties": { "operation": { "enum": operations }, "event": event } });
    EventType { name: name.into(), summary: summary.into(), data }
}
