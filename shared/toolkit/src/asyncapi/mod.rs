//! An AsyncAPI 3 document of the events that a config publishes.

mod envelope;
mod types;

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::config::{Collection, Config};
use crate::error::{Error, Result};
use crate::store::Entity;

/// Builds the document. A collection gets the envelope alone, unless its [`entity`](Self::entity) is added.
pub struct AsyncApi {
    title: String,
    exchange: String,
    collections: Vec<(Arc<Collection>, Option<Vec<EventType>>)>,
    schemas: SchemaGenerator,
}

struct EventType {
    name: String,
    summary: String,
    /// What the message's `data` holds, beyond what the envelope says.
    data: Value,
}

impl AsyncApi {
    pub fn new(title: impl Into<String>, config: &Config) -> Result<Self> {
        let published = config.collections.iter().filter(|collection| collection.publish);
        let collections = published.map(|collection| collection.publish_fields().map(|_| (collection.clone(), None)));
        // AsyncAPI's own schema language is a superset of draft 7.
        let settings = SchemaSettings::draft07().for_serialize().with(|settings| {
            settings.definitions_path = "/components/schemas".into();
            settings.inline_subschemas = true;
        });
        Ok(Self {
            title: title.into(),
            exchange: config.rabbitmq()?.exchange.clone(),
            collections: collections.collect::<Result<_>>()?,
            schemas: settings.into_generator(),
        })
    }

    /// Gives each of the entity's events a message with its own schema, as far as the config lets it on the bus.
    pub fn entity<E: Entity<Event: JsonSchema> + JsonSchema>(mut self) -> Result<Self> {
        let found = self.collections.iter_mut().find(|(collection, _)| collection.name == E::COLLECTION);
        let (collection, event_types) = found.ok_or_else(|| {
            Error::stop(format!("the config does not publish {}", E::COLLECTION), "Add a [[collection]] for it")
        })?;
        let state = self.schemas.subschema_for::<E>().to_value();
        let state = if state.get("$ref").is_some() { E::json_schema(&mut self.schemas).to_value() } else { state };
        let events = E::Event::json_schema(&mut self.schemas).to_value();
        *event_types = Some(types::event_types(collection, &events, state)?);
        Ok(self)
    }

    pub fn finish(mut self) -> Value {
        let mut document = json!({
            "asyncapi": "3.0.0",
            "info": { "title": self.title, "version": "1", "description": envelope::PROMISES },
            "defaultContentType": lastevent_core::cloudevent::CONTENT_TYPE,
            "channels": {},
            "operations": {},
            "components": { "messages": {}, "schemas": self.schemas.take_definitions(true) },
        });
        document["components"]["schemas"]["lastevent.Envelope"] = envelope::schema();
        for (collection, own_types) in self.collections {
            let mut add = |name: Option<&str>, summary: &str, data| {
                add_message(&mut document, &self.exchange, &collection, name, summary, data)
            };
            let chosen = collection.publish_types();
            if own_types.is_none() && chosen.is_none() {
                add(None, "Any event of the service", json!({}));
            }
            let own_types = own_types.unwrap_or_else(|| named_in_config(&collection));
            let is_published = |event_type: &EventType| chosen.is_none_or(|names| names.contains(&event_type.name));
            let mut by_name = Map::new();
            let optional = own_types.into_iter().chain(envelope::derived_types()).filter(is_published);
            // A service may well have a `Deleted` of its own.
            for EventType { name, summary, data } in optional.chain(envelope::notices()) {
                let known = by_name.entry(name).or_insert_with(|| json!({ "summary": summary }));
                known["data"] = match known["data"].take() {
                    Value::Null => data,
                    earlier => json!({ "anyOf": [earlier, data] }),
                };
            }
            for (name, known) in by_name {
                add(Some(&name), known["summary"].as_str().unwrap_or_default(), known["data"].clone());
            }
        }
        document
    }
}

fn named_in_config(collection: &Collection) -> Vec<EventType> {
    let names = collection.rules.event_types.values().chain(collection.publish_types().unwrap_or_default());
    let names = std::collections::BTreeSet::from_iter(names);
    names.into_iter().map(|name| EventType { name: name.clone(), summary: name.clone(), data: json!({}) }).collect()
}

/// Adds a message with its channel and its operation. Without a `name`, it stands for every type.
fn add_message(
    document: &mut Value,
    exchange: &str,
    collection: &Collection,
    name: Option<&str>,
    summary: &str,
    data: Value,
) {
    let address = format!("{}.{}", collection.rules.entity, name.unwrap_or("{type}"));
    let key = name.map_or(key_for(&collection.name), |name| format!("{}.{}", key_for(&collection.name), key_for(name)));
    let event_type = if name.is_some() { json!({ "const": address }) } else { json!({}) };
    let own =
        json!({ "properties": { "source": { "const": collection.rules.source }, "type": event_type, "data": data } });
    document["components"]["messages"][&key] = json!({
        "name": address,
        "summary": summary,
        "payload": { "allOf": [{ "$ref": "#/components/schemas/lastevent.Envelope" }, own] },
    });
    let exchange = json!({ "name": exchange, "type": "topic", "durable": true, "autoDelete": false });
    document["channels"][&key] = json!({
        "address": address,
        "messages": { &key: { "$ref": format!("#/components/messages/{key}") } },
        "bindings": { "amqp": { "is": "routingKey", "exchange": exchange } },
    });
    if name.is_none() {
        document["channels"][&key]["parameters"] = json!({ "type": { "description": "The event's type" } });
    }
    document["operations"][&key] = json!({
        "action": "send",
        "channel": { "$ref": format!("#/channels/{key}") },
        "bindings": { "amqp": { "deliveryMode": 2, "mandatory": true } },
    });
}

/// A component's key allows few characters, and different names must keep different keys.
fn key_for(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("-{byte:02x}"),
    };
    name.bytes().map(escape).collect()
}
