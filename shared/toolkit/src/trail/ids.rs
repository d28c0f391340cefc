//! Entity ids as people type them.
//!
//! Plain text stands for every id that reads so in JSON. A JSON string or object is exact, and is
//! read as Extended JSON.

use bson::spec::{BinarySubtype, ElementType};
use bson::{Binary, Bson, RawDocumentBuf};
use lastevent_core::Json;
use lastevent_core::raw::{OwnedValue, Value, Writer};

use super::Trail;
use crate::config::Collection;
use crate::error::{Error, Result};

/// The exact form of an id that Extended JSON cannot hold, such as text that is not UTF-8.
const RAW_KEY: &str = "$bson";

impl Trail {
    /// The stored id of the entity that `text` names, if the trail has one. Two that fit are an error.
    pub async fn resolve_id(&self, collection: &Collection, text: &str) -> Result<Option<OwnedValue>> {
        let mut found = self.ids_named(collection, text).await?;
        if found.len() > 1 { Err(ambiguous_id(&found)) } else { Ok(found.pop()) }
    }

    /// The stored id of each entity that `text` can name.
    pub async fn ids_named(&self, collection: &Collection, text: &str) -> Result<Vec<OwnedValue>> {
        let mut found = Vec::new();
        for id in id_readings(text, collection.rules.json) {
            let mut options = Writer::new();
            options.document("projection", |fields| _ = fields.int32("entityId", 1)).document("filter", |filter| {
                filter.document("entityId", |is| _ = is.value("$eq", id.value()));
                if id.value().is_null() {
                    // Entries about the whole collection have a null id too.
                    let changes = ["insert", "update", "delete", "baseline"];
                    let changes = OwnedValue::try_from(Bson::from(changes.as_slice())).expect("a list of text");
                    filter.document("operation", |is| _ = is.value("$in", changes.value()));
                }
            });
            let first = self.find_raw(1, &options.finish()).await?;
            found.extend(first.first().and_then(|entry| entry.value().get("entityId")).map(OwnedValue::from));
        }
        Ok(found)
    }
}

/// The error for text that fits several entities.
pub fn ambiguous_id(ids: &[OwnedValue]) -> Error {
    let exact: Vec<_> = ids.iter().map(|id| extended_json(id.value())).collect();
    Error::stop("this id fits entities with ids of different types", format!("Write {}", exact.join(" or ")))
}

/// Text that names this entity and no other, whatever else the trail holds.
pub fn exact_id(id: Value<'_>) -> String {
    // Exports call this for every entry, so the usual ids skip the search for other readings.
    match id.as_str() {
        Some(text) if is_name(text) => text.into(),
        Some(text) if uuid::Uuid::try_parse(text).is_ok() => format!("\"{text}\""),
        Some(text) if has_one_reading(text, id) => text.into(),
        None if id.kind == ElementType::ObjectId => format!(r#"{{"$oid":"{}"}}"#, const_hex::encode(id.bytes)),
        _ => extended_json(id),
    }
}

/// A name shorter than an ObjectId can only be text.
fn is_name(text: &str) -> bool {
    text.len() < 24 && text.starts_with(char::is_alphabetic) && !["true", "false", "null"].contains(&text.trim_end())
}

/// A URL's path cannot hold an empty segment or one of dots, so those have none.
fn has_one_reading(text: &str, id: Value<'_>) -> bool {
    !text.trim_matches('.').is_empty()
        && matches!(&id_readings(text, Json::default())[..], [only] if only.value() == id)
}

/// Every id that `text` can stand for, without asking the database.
pub fn id_readings(text: &str, json: Json) -> Vec<OwnedValue> {
    if let Some(id) = read_exact(text) {
        return vec![id];
    }
    let mut readings = vec![Bson::from(text)];
    readings.extend(match serde_json::from_str(text) {
        Ok(serde_json::Value::Number(number)) => number.as_i64().map(Bson::from).or(number.as_f64().map(Bson::from)),
        Ok(serde_json::Value::Bool(value)) => Some(value.into()),
        Ok(serde_json::Value::Null) => Some(Bson::Null),
        _ => None,
    });
    readings.extend(bson::oid::ObjectId::parse_str(text).ok().map(Bson::from));
    readings.extend(bson::DateTime::parse_rfc3339_str(text).ok().map(Bson::from));
    if let Ok(uuid) = uuid::Uuid::try_parse(text) {
        let binary = |subtype, bytes: [u8; 16]| Bson::Binary(Binary { subtype, bytes: bytes.into() });
        readings.push(binary(BinarySubtype::Uuid, uuid.into_bytes()));
        readings.extend(json.legacy_uuid.map(|order| binary(BinarySubtype::UuidOld, order.reorder(uuid.into_bytes()))));
    }
    readings.into_iter().filter_map(|id| id.try_into().ok()).collect()
}

fn read_exact(text: &str) -> Option<OwnedValue> {
    let json: serde_json::Value = text.starts_with(['"', '{']).then(|| serde_json::from_str(text).ok())??;
    if let Some(hex) = json.get(RAW_KEY).and_then(serde_json::Value::as_str) {
        let wrapper = RawDocumentBuf::from_bytes(const_hex::decode(hex).ok()?).ok()?;
        return Value::from(&wrapper).items().next().map(OwnedValue::from);
    }
    // MongoDB stores no such id, and refuses to compare with undefined.
    let can_be_id = |id: &Bson| !matches!(id, Bson::Undefined | Bson::RegularExpression(_));
    Bson::try_from(json).ok().filter(can_be_id)?.try_into().ok()
}

fn extended_json(id: Value<'_>) -> String {
    let text = id.to_bson().ok().map(|id| id.into_canonical_extjson().to_string());
    text.filter(|text| read_exact(text).is_some_and(|read| read.value() == id)).unwrap_or_else(|| {
        let mut wrapper = Writer::new();
        wrapper.value("", id);
        serde_json::json!({ RAW_KEY: const_hex::encode(wrapper.finish().as_bytes()) }).to_string()
    })
}
