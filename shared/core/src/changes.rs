//! An event's `changes`: an RFC 6902 patch with old values, kept as BSON.

use bson::RawDocumentBuf;
use bson::spec::ElementType as Kind;

use crate::raw::{Value, Writer, index_key};

/// The operations that a patch uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Add,
    Remove,
    Replace,
}

impl Op {
    fn between(old: Option<Value<'_>>, value: Option<Value<'_>>) -> Self {
        match (old, value) {
            (None, _) => Self::Add,
            (_, None) => Self::Remove,
            _ => Self::Replace,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Remove => "remove",
            Self::Replace => "replace",
        }
    }
}

/// One operation of a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change<'a> {
    pub op: Op,
    /// A JSON Pointer into the state as the earlier operations left it.
    pub path: &'a str,
    pub old: Option<Value<'a>>,
    pub value: Option<Value<'a>>,
}

/// The patch from an entity's previous state to its new one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes(RawDocumentBuf);

impl Changes {
    /// The patch that [`as_array`](Self::as_array) gave.
    pub fn from_array(array: Value<'_>) -> Self {
        Self(RawDocumentBuf::from_bytes(array.bytes.to_vec()).unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Change<'_>> {
        self.as_array().items().filter_map(|change| {
            let (old, value) = (change.get("old"), change.get("value"));
            Some(Change { op: Op::between(old, value), path: change.get("path")?.as_str()?, old, value })
        })
    }

    /// The patch as the trail stores it.
    pub fn as_array(&self) -> Value<'_> {
        Value { kind: Kind::Array, bytes: self.0.as_bytes() }
    }
}

#[derive(Default)]
pub(crate) struct ChangesWriter {
    array: Writer,
    count: usize,
}

impl ChangesWriter {
    /// `write_value` writes each side under the given key, so that it can mask or trim it.
    pub fn push(
        &mut self,
        path: &str,
        old: Option<Value<'_>>,
        value: Option<Value<'_>>,
        write_value: impl Fn(&mut Writer, &[u8], Value<'_>),
    ) {
        self.array.document(index_key(self.count), |change| {
            change.text("op", Op::between(old, value).as_str()).text("path", path);
            old.inspect(|old| write_value(change, b"old", *old));
            value.inspect(|value| write_value(change, b"value", *value));
        });
        self.count += 1;
    }

    pub fn bytes(&self) -> usize {
        self.array.written().len()
    }

    pub fn finish(self) -> Changes {
        Changes(self.array.finish())
    }
}
