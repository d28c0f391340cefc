//! The one mapping from BSON to plain JSON. `docs/formats.md` lists it type by type.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bson::spec::ElementType as Kind;
use bson::{DateTime, Decimal128};
use jiff::fmt::temporal::DateTimePrinter;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::raw::{Value, split_cstring, value_length};

/// The byte order in which a driver stored UUIDs as binary subtype 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LegacyUuid {
    CSharp,
    Java,
    Python,
}

impl LegacyUuid {
    /// Turns stored bytes into RFC 9562 order, or back: each order is its own inverse.
    pub fn reorder(self, mut bytes: [u8; 16]) -> [u8; 16] {
        match self {
            Self::CSharp => return Uuid::from_bytes_le(bytes).into_bytes(),
            Self::Java => bytes.chunks_mut(8).for_each(<[u8]>::reverse),
            Self::Python => {}
        }
        bytes
    }
}

/// Renders BSON values as plain JSON. Every value has a rendering, so nothing here can fail.
#[derive(Clone, Copy, Debug, Default)]
pub struct Json {
    /// Without it, subtype 3 is rendered as base64: a guessed order would give a wrong id.
    pub legacy_uuid: Option<LegacyUuid>,
}

impl Json {
    pub fn write(self, out: &mut Vec<u8>, value: Value<'_>) {
        match value.kind {
            Kind::String | Kind::Symbol | Kind::JavaScriptCode => write_text(out, value.as_text().unwrap_or_default()),
            Kind::EmbeddedDocument => write_list(out, *b"{}", value.fields(), |out, field| {
                write_text(out, field.key);
                out.push(b':');
                self.write(out, field.value);
            }),
            Kind::Array => write_list(out, *b"[]", value.items(), |out, item| self.write(out, item)),
            Kind::Int32 | Kind::Int64 => write_serde(out, &value.as_integer()),
            Kind::Double => match f64::from_le_bytes(value.fixed()) {
                number if number.is_nan() => write_text(out, b"NaN"),
                f64::INFINITY => write_text(out, b"Infinity"),
                f64::NEG_INFINITY => write_text(out, b"-Infinity"),
                number => write_serde(out, &number),
            },
            Kind::Boolean => write_serde(out, &value.is_true()),
            Kind::Null | Kind::Undefined => out.extend(b"null"),
            Kind::DateTime => write_date(out, value.as_date().unwrap_or(DateTime::MIN)),
            Kind::ObjectId => write_serde(out, &const_hex::encode(value.bytes)),
            Kind::Decimal128 => write_serde(out, &Decimal128::from_bytes(value.fixed()).to_string()),
            Kind::Binary => write_serde(out, &self.binary_text(value)),
            Kind::RegularExpression => {
                let (pattern, rest) = split_cstring(value.bytes).unwrap_or_default();
                let (options, _) = split_cstring(rest).unwrap_or_default();
                write_text(out, &[b"/", pattern, b"/", options].concat());
            }
            Kind::Timestamp => {
                let time = u64::from_le_bytes(value.fixed());
                write_serde(out, &serde_json::json!({ "t": time >> 32, "i": time as u32 }));
            }
            Kind::MinKey => write_text(out, b"MinKey"),
            Kind::MaxKey => write_text(out, b"MaxKey"),
            Kind::JavaScriptCodeWithScope => {
                let parts = value.bytes.get(4..).unwrap_or_default();
                self.write_text_and_rest(out, parts, ["code", "scope"], Kind::EmbeddedDocument);
            }
            Kind::DbPointer => self.write_text_and_rest(out, value.bytes, ["namespace", "id"], Kind::ObjectId),
        }
    }

    pub fn to_string(self, value: Value<'_>) -> String {
        let mut out = Vec::with_capacity(value.bytes.len() + 16);
        self.write(&mut out, value);
        String::from_utf8(out).expect("only UTF-8 is written")
    }

    /// The value as a person would type it: its JSON, without the quotes if that is a string.
    pub fn text(self, value: Value<'_>) -> String {
        if let Some(text) = value.as_text() {
            return String::from_utf8_lossy(text).into_owned();
        }
        let json = self.to_string(value);
        if json.starts_with('"') { serde_json::from_str(&json).unwrap_or(json) } else { json }
    }

    fn binary_text(self, value: Value<'_>) -> String {
        let (subtype, payload) = value.as_binary().unwrap_or_default();
        match (subtype, <[u8; 16]>::try_from(payload), self.legacy_uuid) {
            (4, Ok(bytes), _) => Uuid::from_bytes(bytes).to_string(),
            (3, Ok(bytes), Some(order)) => Uuid::from_bytes(order.reorder(bytes)).to_string(),
            // Subtype 2 repeats its length before the data.
            (2, ..) => BASE64_STANDARD.encode(payload.get(4..).unwrap_or(payload)),
            _ => BASE64_STANDARD.encode(payload),
        }
    }

    /// Two deprecated types are a string followed by one more value.
    fn write_text_and_rest(self, out: &mut Vec<u8>, bytes: &[u8], keys: [&str; 2], rest_kind: Kind) {
        let (text, rest) =
            value_length(Kind::String, bytes).and_then(|length| bytes.split_at_checked(length)).unwrap_or_default();
        let parts = [Value { kind: Kind::String, bytes: text }, Value { kind: rest_kind, bytes: rest }];
        write_list(out, *b"{}", keys.into_iter().zip(parts), |out, (key, part)| {
            write_serde(out, key);
            out.push(b':');
            self.write(out, part);
        });
    }
}

/// A date in UTC with milliseconds, or `None` outside RFC 3339's years 0 to 9999.
pub fn rfc3339(date: DateTime) -> Option<String> {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
    // Civil arithmetic, because `jiff::Timestamp` ends a day before 9999-12-31, .NET's `MaxValue`.
    let since_epoch = jiff::SignedDuration::from_millis(date.timestamp_millis());
    let civil = jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since_epoch).ok()?;
    (civil.year() >= 0).then(|| PRINTER.datetime_to_string(&civil) + "Z")
}

pub(crate) fn write_date(out: &mut Vec<u8>, date: DateTime) {
    match rfc3339(date) {
        Some(text) => write_serde(out, &text),
        None => write_serde(out, &date.timestamp_millis()),
    }
}

pub(crate) fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    // No early exit, so that the compiler checks many bytes at once.
    let needs_care = text
        .iter()
        .fold(false, |found, &byte| found | !(0x20..0x80).contains(&byte) | (byte == b'"') | (byte == b'\\'));
    if needs_care {
        write_serde(out, &String::from_utf8_lossy(text));
    } else {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}

pub(crate) fn write_serde(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("text and numbers always serialize into memory");
}

pub(crate) fn write_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    mut write_item: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_item(out, item);
    }
    out.push(close);
}
