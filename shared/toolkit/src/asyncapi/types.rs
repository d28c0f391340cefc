//! From the schemas of an entity and its enum of events to what the bus shows of them.

use lastevent_core::{Fields, Secrets};
use serde_json::{Map, Value, json};

use super::EventType;
use crate::config::Collection;
use crate::error::{Error, Result};

/// A type for each variant in the schema `events`.
pub(super) fn event_types(collection: &Collection, events: &Value, state: Value) -> Result<Vec<EventType>> {
    let secrets = &collection.rules.secrets;
    let state = published_state(state, collection.publish_fields()?, secrets);
    let mut event_types = Vec::new();
    for choice in events["oneOf"].as_array().map_or(std::slice::from_ref(events), Vec::as_slice) {
        for (name, mut event) in variants(choice)? {
            match secrets.keys_masked_in_events() {
                Some([]) => {}
                Some(keys) => mask(&mut event, keys),
                None => event = masked(),
            }
            let summary = choice["description"].as_str().unwrap_or(&name).to_owned();
            let data = json!({ "properties": { "event": event, "state": state } });
            event_types.push(EventType { name, summary, data });
        }
    }
    Ok(event_types)
}

/// One of an enum's choices is some variants without fields, or one variant with.
fn variants(choice: &Value) -> Result<Vec<(String, Value)>> {
    let names = choice["enum"].as_array().into_iter().flatten().chain([&choice["const"]]).filter_map(Value::as_str);
    let mut variants: Vec<_> = names.map(|name| (name.to_owned(), json!({ "type": "object" }))).collect();
    let only_field =
        choice["properties"].as_object().filter(|fields| fields.len() == 1 && !fields.contains_key("type"));
    variants.extend(only_field.cloned().unwrap_or_default());
    if variants.is_empty() {
        return Err(Error::stop(
            "the events are not an enum in serde's default form",
            "Remove tag, content and untagged",
        ));
    }
    Ok(variants)
}

/// The entity's fields, less those that stay off the bus. The store adds fields of its own, so others are allowed.
fn published_state(entity: Value, fields: &Fields, secrets: &Secrets) -> Value {
    let mut shown = Map::new();
    for (name, schema) in entity["properties"].as_object().into_iter().flatten().filter(|(name, _)| fields.shows(name))
    {
        let is_whole = fields.shows_all_of(name) && !secrets.reach_into(name);
        shown.insert(name.clone(), if is_whole { schema.clone() } else { masked() });
    }
    let required = entity["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let required: Vec<_> = required.filter(|name| shown.contains_key(*name)).collect();
    json!({ "type": "object", "required": required, "properties": shown })
}

/// Gives up the type of whatever may hold one of the secret `keys`.
fn mask(schema: &mut Value, keys: &[String]) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, inner) in keywords.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                for (name, field) in fields {
                    if keys.iter().any(|key| key.eq_ignore_ascii_case(name)) {
                        *field = masked()
                    } else {
                        mask(field, keys)
                    }
                }
            }
            ("additionalProperties", values @ Value::Object(_)) => *values = masked(),
            (_, Value::Array(schemas)) => schemas.iter_mut().for_each(|schema| mask(schema, keys)),
            (_, inner) => mask(inner, keys),
        }
    }
    // A recursive type's definition is shared with places where nothing is masked.
    keywords.remove("$ref");
}

fn masked() -> Value {
    json!({ "description": "Masked, or published in part" })
}
