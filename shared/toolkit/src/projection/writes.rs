//! What a projection's function asks for, folded into as few statements as give the same result.

use bson::oid::ObjectId;
use bson::spec::ElementType as Kind;
use bson::{RawDocumentBuf, serialize_to_raw_document_buf};
use foldhash::HashMap;
use lastevent_core::raw::{OwnedValue, Value, Writer};
use serde::Serialize;

use crate::error::{Error, Result};

/// Folding compares every field with every other, so wider updates stay statements of their own.
const MAX_FOLDED_FIELDS: usize = 64;

/// The `_id` of a document in a read model: `&event.entity_id`, text, a number or an `ObjectId`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(OwnedValue);

/// The writes of one batch of events. Those to one document take effect in the order given.
#[derive(Default)]
pub struct Writes {
    places: HashMap<Key, usize>,
    documents: Vec<Pending>,
}

struct Pending {
    key: Key,
    /// Whether the stored document goes before the steps apply.
    is_deleted: bool,
    steps: Vec<Step>,
}

enum Step {
    Put(RawDocumentBuf),
    Fields(FieldChanges),
    Operators(RawDocumentBuf),
}

/// One `$set` and one `$inc`, on paths that do not overlap.
#[derive(Default)]
struct FieldChanges {
    set: RawDocumentBuf,
    increments: Vec<(String, i64)>,
}

impl Writes {
    /// Replaces the document, or creates it.
    pub fn put(&mut self, key: impl Into<Key>, document: &impl Serialize) -> Result<()> {
        let (document, pending) = (serialized(document)?, self.pending(key.into()));
        (pending.is_deleted, pending.steps) = (false, vec![Step::Put(document)]);
        Ok(())
    }

    /// Sets these fields and keeps the others, creating the document if need be. Names are dotted paths.
    pub fn set(&mut self, key: impl Into<Key>, fields: &impl Serialize) -> Result<()> {
        let (fields, steps) = (serialized(fields)?, &mut self.pending(key.into()).steps);
        match steps.last_mut() {
            Some(Step::Fields(earlier)) if earlier.can_set((&fields).into()) => earlier.set((&fields).into()),
            _ => steps.push(Step::Fields(FieldChanges { set: fields, increments: Vec::new() })),
        }
        Ok(())
    }

    /// Adds to the number at a dotted path, from 0 if it or the document is missing.
    pub fn increment(&mut self, key: impl Into<Key>, path: &str, amount: i64) {
        // BSON cannot hold this character in a key.
        let (path, steps) = (path.replace('\0', "\u{fffd}"), &mut self.pending(key.into()).steps);
        if !matches!(steps.last_mut(), Some(Step::Fields(earlier)) if earlier.can_increment(&path, amount)) {
            steps.push(Step::Fields(FieldChanges::default()));
        }
        if let Some(Step::Fields(changes)) = steps.last_mut() {
            changes.increment(path, amount);
        }
    }

    /// Applies any of MongoDB's update operators, such as `$push`, creating the document if need be.
    pub fn update(&mut self, key: impl Into<Key>, operators: &impl Serialize) -> Result<()> {
        let operators = serialized(operators)?;
        if operators.is_empty() || Value::from(&operators).fields().any(|field| !field.key.starts_with(b"$")) {
            return Err(Error::stop("an update needs operators such as $push", "Use `put` or `set` for plain fields"));
        }
        self.pending(key.into()).steps.push(Step::Operators(operators));
        Ok(())
    }

    /// Removes the document, if there is one.
    pub fn delete(&mut self, key: impl Into<Key>) {
        let pending = self.pending(key.into());
        (pending.is_deleted, pending.steps) = (true, Vec::new());
    }

    fn pending(&mut self, key: Key) -> &mut Pending {
        let place = *self.places.entry(key).or_insert_with_key(|key| {
            self.documents.push(Pending { key: key.clone(), is_deleted: false, steps: Vec::new() });
            self.documents.len() - 1
        });
        &mut self.documents[place]
    }

    /// The statements of a `delete` command, which must run before the [`updates`](Self::updates).
    pub(super) fn deletes(&self) -> Vec<RawDocumentBuf> {
        let deleted = self.documents.iter().filter(|pending| pending.is_deleted);
        deleted.map(|pending| pending.key.statement(|statement| _ = statement.int32("limit", 1))).collect()
    }

    /// The statements of an ordered `update` command.
    pub(super) fn updates(&self) -> Vec<RawDocumentBuf> {
        let steps = self.documents.iter().flat_map(|pending| pending.steps.iter().map(|step| (&pending.key, step)));
        let upsert = |(key, step): (&Key, &Step)| {
            key.statement(|statement| _ = statement.boolean("upsert", true).document("u", |out| step.write(key, out)))
        };
        steps.map(upsert).collect()
    }
}

fn serialized(value: &impl Serialize) -> Result<RawDocumentBuf> {
    serialize_to_raw_document_buf(value)
        .map_err(|_| Error::stop("a value cannot be written as a BSON document", "Pass a struct, a map or `doc! {…}`"))
}

impl Step {
    fn write(&self, key: &Key, out: &mut Writer) {
        let without_id = |out: &mut Writer, document: &RawDocumentBuf| {
            let fields = Value::from(document).fields().filter(|field| field.key != b"_id");
            fields.for_each(|field| _ = out.encoded(field.encoded));
        };
        match self {
            // With `_id` first, the server takes no field of the document for an operator.
            Self::Put(document) => without_id(out.value("_id", key.0.value()), document),
            Self::Operators(operators) => _ = out.fields_of(operators.into()),
            Self::Fields(FieldChanges { set, increments }) => {
                out.document("$set", |out| without_id(out, set)).document("$inc", |out| {
                    increments.iter().for_each(|(path, amount)| _ = out.int64(path, *amount));
                });
            }
        }
    }
}

impl FieldChanges {
    fn set_paths(&self) -> impl Iterator<Item = &[u8]> {
        Value::from(&self.set).fields().map(|field| field.key)
    }

    fn incremented_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.increments.iter().map(|(path, _)| path.as_bytes())
    }

    fn has_room(&self) -> bool {
        self.set_paths().chain(self.incremented_paths()).nth(MAX_FOLDED_FIELDS).is_none()
    }

    fn can_set(&self, fields: Value<'_>) -> bool {
        self.has_room()
            && fields.fields().all(|field| {
                self.set_paths().all(|path| path == field.key || !overlap(path, field.key))
                    && self.incremented_paths().all(|path| !overlap(path, field.key))
            })
    }

    fn set(&mut self, fields: Value<'_>) {
        let mut merged = Writer::with_capacity(fields.bytes.len());
        let kept = Value::from(&self.set).fields().filter(|earlier| fields.get(earlier.key).is_none());
        kept.for_each(|field| _ = merged.encoded(field.encoded));
        merged.fields_of(fields);
        self.set = merged.finish();
    }

    fn can_increment(&self, path: &str, amount: i64) -> bool {
        let fits = |(other, sum): &(String, i64)| match other == path {
            true => sum.checked_add(amount).is_some(),
            false => !overlap(other.as_bytes(), path.as_bytes()),
        };
        self.has_room()
            && self.increments.iter().all(fits)
            && self.set_paths().all(|other| !overlap(other, path.as_bytes()))
    }

    fn increment(&mut self, path: String, amount: i64) {
        match self.increments.iter_mut().find(|(other, _)| *other == path) {
            Some((_, sum)) => *sum += amount,
            None => self.increments.push((path, amount)),
        }
    }
}

/// Whether two dotted paths are the same, or one leads into the other.
fn overlap(one: &[u8], other: &[u8]) -> bool {
    let is_dot = |byte: &u8| *byte == b'.';
    one.split(is_dot).zip(other.split(is_dot)).all(|(one, other)| one == other)
}

impl Key {
    fn statement(&self, describe: impl FnOnce(&mut Writer)) -> RawDocumentBuf {
        let (mut statement, id) = (Writer::new(), self.0.value());
        statement.document("q", |query| match id.kind {
            // On their own, these would be read as conditions.
            Kind::EmbeddedDocument | Kind::RegularExpression => _ = query.document("_id", |is| _ = is.value("$eq", id)),
            _ => _ = query.value("_id", id),
        });
        describe(&mut statement);
        statement.finish()
    }
}

impl From<Value<'_>> for Key {
    fn from(value: Value<'_>) -> Self {
        // MongoDB takes 7, `NumberLong(7)` and 7.0 for the same `_id`.
        value.as_integer().map_or_else(|| Self(value.into()), Self::from)
    }
}

impl From<&OwnedValue> for Key {
    fn from(value: &OwnedValue) -> Self {
        value.value().into()
    }
}

impl From<i64> for Key {
    fn from(number: i64) -> Self {
        Self(Value { kind: Kind::Int64, bytes: &number.to_le_bytes() }.into())
    }
}

impl From<ObjectId> for Key {
    fn from(id: ObjectId) -> Self {
        Self(Value { kind: Kind::ObjectId, bytes: &id.bytes() }.into())
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(OwnedValue::written(|out| _ = out.text("", text)))
    }
}

impl From<&String> for Key {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};

    use super::*;

    fn updates(writes: &Writes) -> Vec<Document> {
        let update = |statement: &RawDocumentBuf| statement.get_document("u").unwrap().try_into().unwrap();
        writes.updates().iter().map(update).collect()
    }

    #[test]
    fn sets_and_increments_fold_into_one_statement() {
        let mut writes = Writes::default();
        for fields in [doc! { "_id": "c-1", "city": "Sofia", "tier": 1 }, doc! { "city": "Graz" }] {
            writes.set("c-1", &fields).unwrap();
            writes.increment("c-1", "events", 1);
        }
        assert_eq!(updates(&writes), [doc! { "$set": { "tier": 1, "city": "Graz" }, "$inc": { "events": 2_i64 } }]);
    }

    #[test]
    fn overlapping_paths_keep_their_order() {
        let mut writes = Writes::default();
        writes.increment("c-1", "totals.moves", 1);
        writes.set("c-1", &doc! { "totals": {} }).unwrap();
        writes.increment("c-1", "totals.moves", i64::MAX);
        writes.increment("c-1", "totals.moves", 1);
        let increment = |amount: i64| doc! { "$set": {}, "$inc": { "totals.moves": amount } };
        let reset = doc! { "$set": { "totals": {} }, "$inc": {} };
        assert_eq!(updates(&writes), [increment(1), reset, increment(i64::MAX), increment(1)]);
    }

    #[test]
    fn a_put_or_a_delete_drops_what_came_before() {
        let mut writes = Writes::default();
        writes.increment(7, "events", 1);
        writes.delete(&OwnedValue::try_from(bson::Bson::Double(7.0)).unwrap());
        assert_eq!((writes.deletes().len(), updates(&writes)), (1, vec![]));
        writes.put(7, &doc! { "$inc": 1, "_id": 8 }).unwrap();
        assert_eq!((writes.deletes().len(), updates(&writes)), (0, vec![doc! { "_id": 7_i64, "$inc": 1 }]));
    }

    #[test]
    fn an_update_without_operators_is_refused() {
        let error = Writes::default().update("c-1", &doc! { "city": "Graz" }).unwrap_err();
        assert!(error.remedy.contains("`set`"));
    }
}
