//! Views of BSON bytes, and a writer that copies them.
//!
//! The `bson` crate hides a field's bytes and fails on text that is not UTF-8. MongoDB stores such
//! text, the diff compares bytes and the seal hashes them, so these views never decode or fail.

use bson::spec::ElementType as Kind;
use bson::{Bson, DateTime, RawDocument, RawDocumentBuf};

/// One BSON value of any type. Two values are equal when their types and bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

/// A key and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    /// The field as stored: type, key and value.
    pub encoded: &'a [u8],
}

impl<'a> Value<'a> {
    pub const NULL: Self = Self { kind: Kind::Null, bytes: &[] };

    pub fn is_document(self) -> bool {
        self.kind == Kind::EmbeddedDocument
    }

    pub fn is_array(self) -> bool {
        self.kind == Kind::Array
    }

    pub fn is_null(self) -> bool {
        self.kind == Kind::Null
    }

    pub fn is_container(self) -> bool {
        self.is_document() || self.is_array()
    }

    /// The fields of a document or the items of an array; nothing for any other type.
    pub fn fields(self) -> FieldIter<'a> {
        let inner = self.is_container().then(|| self.bytes.get(4..)).flatten();
        FieldIter(inner.unwrap_or_default())
    }

    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.fields().map(|field| field.value)
    }

    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.fields().find(|field| field.key == key.as_ref()).map(|field| field.value)
    }

    /// The bytes of a string, which need not be UTF-8.
    pub fn as_text(self) -> Option<&'a [u8]> {
        matches!(self.kind, Kind::String | Kind::Symbol | Kind::JavaScriptCode)
            .then(|| self.bytes.get(4..self.bytes.len().checked_sub(1)?))?
    }

    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_text()?).ok()
    }

    /// A whole number, whichever numeric type holds it: shells write integers as doubles.
    pub fn as_integer(self) -> Option<i64> {
        match self.kind {
            Kind::Int32 => Some(i32::from_le_bytes(self.fixed()).into()),
            Kind::Int64 => Some(i64::from_le_bytes(self.fixed())),
            Kind::Double => {
                let number = f64::from_le_bytes(self.fixed());
                (number.fract() == 0.0 && number.abs() < 2f64.powi(63)).then_some(number as i64)
            }
            _ => None,
        }
    }

    pub fn as_date(self) -> Option<DateTime> {
        (self.kind == Kind::DateTime).then(|| DateTime::from_millis(i64::from_le_bytes(self.fixed())))
    }

    /// A binary's subtype and payload.
    pub fn as_binary(self) -> Option<(u8, &'a [u8])> {
        let (subtype, payload) = self.bytes.get(4..)?.split_first()?;
        (self.kind == Kind::Binary).then_some((*subtype, payload))
    }

    pub fn as_document(self) -> Option<&'a RawDocument> {
        self.is_document().then(|| RawDocument::from_bytes(self.bytes).ok())?
    }

    pub fn is_true(self) -> bool {
        self.kind == Kind::Boolean && self.bytes != [0]
    }

    /// How many documents and arrays lie inside one another, this one included.
    pub fn depth(self) -> usize {
        if self.is_container() { 1 + self.items().map(Value::depth).max().unwrap_or(0) } else { 0 }
    }

    /// Decodes the value, which fails on text that is not UTF-8.
    pub fn to_bson(self) -> bson::error::Result<Bson> {
        let mut wrapper = Writer::new();
        wrapper.value("v", self);
        Ok(bson::Document::try_from(wrapper.finish())?.remove("v").unwrap_or(Bson::Null))
    }

    pub(crate) fn fixed<const N: usize>(self) -> [u8; N] {
        self.bytes.first_chunk().copied().unwrap_or([0; N])
    }
}

impl<'a> From<&'a RawDocument> for Value<'a> {
    fn from(document: &'a RawDocument) -> Self {
        Self { kind: Kind::EmbeddedDocument, bytes: document.as_bytes() }
    }
}

impl<'a> From<&'a RawDocumentBuf> for Value<'a> {
    fn from(document: &'a RawDocumentBuf) -> Self {
        Self::from(&**document)
    }
}

/// Walks fields in stored order. It ends early on malformed bytes, which MongoDB never returns.
#[derive(Clone)]
pub struct FieldIter<'a>(&'a [u8]);

impl<'a> Iterator for FieldIter<'a> {
    type Item = Field<'a>;

    // The innermost step of the diff and of JSON, which the compiler finds too large to inline.
    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        let (&tag, rest) = self.0.split_first()?;
        let kind = Kind::from(tag)?;
        let (key, rest) = split_cstring(rest)?;
        let bytes = rest.get(..value_length(kind, rest)?)?;
        let (encoded, rest) = self.0.split_at(key.len() + 2 + bytes.len());
        self.0 = rest;
        Some(Field { key, value: Value { kind, bytes }, encoded })
    }
}

#[inline]
pub(crate) fn split_cstring(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

#[inline(always)]
pub(crate) fn value_length(kind: Kind, bytes: &[u8]) -> Option<usize> {
    let declared = || Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize);
    Some(match kind {
        Kind::Null | Kind::Undefined | Kind::MinKey | Kind::MaxKey => 0,
        Kind::Boolean => 1,
        Kind::Int32 => 4,
        Kind::Int64 | Kind::Double | Kind::DateTime | Kind::Timestamp => 8,
        Kind::ObjectId => 12,
        Kind::Decimal128 => 16,
        Kind::String | Kind::Symbol | Kind::JavaScriptCode => declared()? + 4,
        Kind::EmbeddedDocument | Kind::Array | Kind::JavaScriptCodeWithScope => declared()?,
        Kind::Binary => declared()? + 5,
        Kind::DbPointer => declared()? + 16,
        Kind::RegularExpression => bytes.len() - split_cstring(split_cstring(bytes)?.1)?.1.len(),
    })
}

/// A [`Value`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnedValue {
    kind: Kind,
    bytes: Vec<u8>,
}

impl OwnedValue {
    pub fn value(&self) -> Value<'_> {
        Value { kind: self.kind, bytes: &self.bytes }
    }

    /// The one field that `write` writes, without its key.
    pub fn written(write: impl FnOnce(&mut Writer)) -> Self {
        let mut wrapper = Writer::with_capacity(256);
        write(&mut wrapper);
        Value::from(&wrapper.finish()).items().next().unwrap_or(Value::NULL).into()
    }
}

impl std::hash::Hash for OwnedValue {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        Self { kind: value.kind, bytes: value.bytes.to_vec() }
    }
}

impl From<RawDocumentBuf> for OwnedValue {
    fn from(document: RawDocumentBuf) -> Self {
        Self { kind: Kind::EmbeddedDocument, bytes: document.into_bytes() }
    }
}

impl TryFrom<Bson> for OwnedValue {
    type Error = bson::error::Error;

    fn try_from(value: Bson) -> Result<Self, Self::Error> {
        let wrapper = RawDocumentBuf::try_from(&bson::doc! { "v": value })?;
        Ok(Value::from(&wrapper).get("v").unwrap_or(Value::NULL).into())
    }
}

/// Builds a document, or with [`index_key`] as its keys an array. Keys must hold no NUL byte.
pub struct Writer(Vec<u8>);

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    pub fn new() -> Self {
        Self::with_capacity(64)
    }

    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(bytes + 5);
        buffer.extend([0; 4]);
        Self(buffer)
    }

    pub fn value(&mut self, key: impl AsRef<[u8]>, value: Value<'_>) -> &mut Self {
        self.key(value.kind, key).encoded(value.bytes)
    }

    /// Appends whole fields, as [`Field::encoded`] gives them.
    pub fn encoded(&mut self, fields: &[u8]) -> &mut Self {
        self.0.extend_from_slice(fields);
        self
    }

    /// Appends all fields of a document.
    pub fn fields_of(&mut self, document: Value<'_>) -> &mut Self {
        self.encoded(document.bytes.get(4..document.bytes.len().saturating_sub(1)).unwrap_or_default())
    }

    pub fn text(&mut self, key: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> &mut Self {
        let text = text.as_ref();
        self.key(Kind::String, key).length(text.len() + 1).encoded(text).encoded(&[0])
    }

    /// Writes the field only if there is a text.
    pub fn optional_text(&mut self, key: &str, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.text(key, text),
            None => self,
        }
    }

    pub fn int32(&mut self, key: impl AsRef<[u8]>, number: i32) -> &mut Self {
        self.key(Kind::Int32, key).encoded(&number.to_le_bytes())
    }

    pub fn int64(&mut self, key: impl AsRef<[u8]>, number: i64) -> &mut Self {
        self.key(Kind::Int64, key).encoded(&number.to_le_bytes())
    }

    pub fn boolean(&mut self, key: &str, value: bool) -> &mut Self {
        self.key(Kind::Boolean, key).encoded(&[value.into()])
    }

    pub fn date(&mut self, key: &str, date: DateTime) -> &mut Self {
        self.key(Kind::DateTime, key).encoded(&date.timestamp_millis().to_le_bytes())
    }

    pub fn binary(&mut self, key: &str, payload: &[u8]) -> &mut Self {
        self.key(Kind::Binary, key).length(payload.len()).encoded(&[0]).encoded(payload)
    }

    pub fn document(&mut self, key: impl AsRef<[u8]>, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.container(Kind::EmbeddedDocument, key, fill)
    }

    pub fn array(&mut self, key: impl AsRef<[u8]>, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.container(Kind::Array, key, fill)
    }

    /// An array of the given values.
    pub fn values<'v>(&mut self, key: &str, values: impl IntoIterator<Item = Value<'v>>) -> &mut Self {
        self.array(key, |array| {
            for (index, value) in values.into_iter().enumerate() {
                array.value(index_key(index), value);
            }
        })
    }

    pub fn container(&mut self, kind: Kind, key: impl AsRef<[u8]>, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.key(kind, key).0.len();
        fill(self.length(0));
        self.close(start);
        self
    }

    /// The fields written so far.
    pub fn written(&self) -> &[u8] {
        &self.0[4..]
    }

    pub fn finish(mut self) -> RawDocumentBuf {
        self.close(0);
        RawDocumentBuf::from_bytes(self.0).expect("the length and the final NUL were just written")
    }

    fn key(&mut self, kind: Kind, key: impl AsRef<[u8]>) -> &mut Self {
        self.encoded(&[kind as u8]).encoded(key.as_ref()).encoded(&[0])
    }

    fn length(&mut self, length: usize) -> &mut Self {
        self.encoded(&(length as u32).to_le_bytes())
    }

    fn close(&mut self, start: usize) {
        self.0.push(0);
        let length = (self.0.len() - start) as u32;
        self.0[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}

/// The key of an array's item, without allocating.
pub fn index_key(index: usize) -> impl AsRef<[u8]> {
    struct Digits([u8; 20], usize);
    impl AsRef<[u8]> for Digits {
        fn as_ref(&self) -> &[u8] {
            &self.0[..self.1]
        }
    }
    let mut buffer = core::fmt::NumBuffer::new();
    let text = index.format_into(&mut buffer).as_bytes();
    let mut digits = Digits([0; 20], text.len());
    digits.0[..text.len()].copy_from_slice(text);
    digits
}
