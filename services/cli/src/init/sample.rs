//! What some documents tell about their collection. It keeps names and counts, never values.

use std::collections::{BTreeMap, BTreeSet};

use lastevent::core::raw::Value;
use lastevent::core::{LegacyUuid, Secrets, StampNames, paths};

use super::names::{self, StampField};

/// The most names in each list: documents that use data as keys have no end of them.
pub const MAX_NAMES: usize = 200;

const UUID_ORDERS: [(&str, LegacyUuid); 3] =
    [("csharp", LegacyUuid::CSharp), ("java", LegacyUuid::Java), ("python", LegacyUuid::Python)];

#[derive(Default)]
pub struct Sample {
    pub documents: usize,
    pub stamped: usize,
    /// Top-level fields of the state that hold nothing secret.
    pub fields: BTreeSet<String>,
    pub secrets: BTreeSet<String>,
    pub numeric_types: BTreeSet<i64>,
    pub has_legacy_uuids: bool,
    /// The byte orders in which some legacy UUID is not a valid one.
    wrong_uuid_orders: BTreeSet<&'static str>,
    /// How often each key of `stamp` went by each name.
    stamp_names: BTreeMap<&'static str, BTreeMap<String, usize>>,
}

impl Sample {
    pub fn add(&mut self, document: Value<'_>) {
        self.documents += 1;
        let mut stamp = Vec::new();
        if let Some((name, last_event)) = self.note(&names::LAST_EVENT, document) {
            self.stamped += 1;
            stamp.push(name);
            stamp.extend(names::BESIDE_LAST_EVENT.iter().filter_map(|field| Some(self.note(field, document)?.0)));
            self.add_event(last_event);
        }
        for field in document.fields() {
            let name = String::from_utf8_lossy(field.key).into_owned();
            if name == "_id" || stamp.contains(&name) {
                self.note_uuid(field.value);
            } else if !self.add_field(&mut String::new(), &name, field.value) {
                insert_bounded(&mut self.fields, name);
            }
        }
    }

    /// The commonest name of each stamp field that was seen, by its key in the config.
    pub fn stamp(&self) -> BTreeMap<&'static str, &str> {
        let commonest = self
            .stamp_names
            .iter()
            .filter_map(|(key, counts)| Some((*key, counts.iter().max_by_key(|(_, count)| **count)?.0.as_str())));
        commonest.collect()
    }

    /// The byte order of legacy UUIDs, if only one makes valid UUIDs of them all.
    pub fn uuid_order(&self) -> Option<&'static str> {
        let mut possible = UUID_ORDERS.iter().filter(|(name, _)| !self.wrong_uuid_orders.contains(name));
        possible.next().filter(|_| possible.next().is_none()).map(|(name, _)| *name)
    }

    fn add_event(&mut self, event: Value<'_>) {
        if event.is_array() {
            return event.items().for_each(|event| self.add_event(event));
        }
        let event_type = self.note(&names::TYPE, event).map_or(event, |(_, value)| value);
        if let Some(number) = event_type.as_integer() {
            insert_bounded(&mut self.numeric_types, number);
        }
        if let Some((_, id)) = self.note(&names::COMMAND_ID, event) {
            self.note_uuid(id);
        }
        // Without a `data` document, the event's own fields are its data.
        let data = self.note(&names::DATA, event).map_or(event, |(_, data)| data);
        self.add_children(&mut "/lastEvent/data".into(), data);
    }

    /// Returns whether the field is or holds a secret.
    fn add_field(&mut self, pointer: &mut String, name: &str, value: Value<'_>) -> bool {
        self.note_uuid(value);
        // `passwordChangedOn` and `hasToken` give nothing away.
        let is_harmless = value.as_date().is_some() || value.kind == lastevent::bson::spec::ElementType::Boolean;
        let is_secret = !is_harmless && names::looks_secret(pointer, name);
        let parent_length = pointer.len();
        // A key that a pattern cannot spell is matched by the wildcard.
        let can_be_spelled = !name.is_empty() && name.trim() == name && !name.contains(['*', '.']);
        paths::push_key(pointer, if can_be_spelled { name.as_bytes() } else { b"*" });
        if is_secret && Secrets::new(&[&*pointer], &StampNames::default()).is_ok() {
            insert_bounded(&mut self.secrets, pointer.clone());
        }
        let holds_secret = is_secret || self.add_children(pointer, value);
        pointer.truncate(parent_length);
        holds_secret
    }

    fn add_children(&mut self, pointer: &mut String, parent: Value<'_>) -> bool {
        let mut holds_secret = false;
        for field in parent.fields() {
            let name = if parent.is_array() { "*".into() } else { String::from_utf8_lossy(field.key) };
            holds_secret |= self.add_field(pointer, &name, field.value);
        }
        holds_secret
    }

    fn note<'a>(&mut self, field: &StampField, document: Value<'a>) -> Option<(String, Value<'a>)> {
        let (name, value) = field.find(document)?;
        *self.stamp_names.entry(field.key).or_default().entry(name.clone()).or_default() += 1;
        Some((name, value))
    }

    fn note_uuid(&mut self, value: Value<'_>) {
        let Some((3, Ok(stored))) = value.as_binary().map(|(subtype, bytes)| (subtype, <[u8; 16]>::try_from(bytes)))
        else {
            return;
        };
        // The nil UUID reads the same in every order.
        if stored == [0; 16] {
            return;
        }
        self.has_legacy_uuids = true;
        for (name, order) in UUID_ORDERS {
            let uuid = order.reorder(stored);
            let (version, variant) = (uuid[6] >> 4, uuid[8] >> 6);
            if !(matches!(version, 1 | 3 | 4 | 5 | 7) && variant == 0b10) {
                self.wrong_uuid_orders.insert(name);
            }
        }
    }
}

fn insert_bounded<T: Ord>(set: &mut BTreeSet<T>, item: T) {
    if set.len() < MAX_NAMES {
        set.insert(item);
    }
}
