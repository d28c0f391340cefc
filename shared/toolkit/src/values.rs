//! Field types that are native in MongoDB and plain in JSON.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bson::Bson;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An exact number of up to 28 digits: a `Decimal128` in MongoDB, a string in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(pub rust_decimal::Decimal);

/// An instant, to the millisecond: a date in MongoDB, RFC 3339 in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub bson::DateTime);

impl Time {
    pub fn now() -> Self {
        Self(bson::DateTime::now())
    }
}

impl From<i64> for Decimal {
    fn from(number: i64) -> Self {
        Self(number.into())
    }
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = if text.contains(['e', 'E']) {
            rust_decimal::Decimal::from_scientific
        } else {
            rust_decimal::Decimal::from_str_exact
        };
        parse(text).map(Self).map_err(|_| r#"expected a decimal of up to 28 digits, written like "1250.50""#)
    }
}

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        bson::DateTime::parse_rfc3339_str(text)
            .map(Self)
            .map_err(|_| r#"expected a time with its zone, written like "2027-01-02T10:00:00Z""#)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&lastevent_core::rfc3339(self.0).unwrap_or_else(|| self.0.timestamp_millis().to_string()))
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        self.to_string().parse::<bson::Decimal128>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

// Both read through `Bson`: inside a flattened or tagged type, serde cannot tell which format it has.
impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Bson::deserialize(deserializer)? {
            Bson::Decimal128(number) => number.to_string().parse(),
            Bson::String(text) => text.parse(),
            Bson::Int32(number) => Ok(i64::from(number).into()),
            Bson::Int64(number) => Ok(number.into()),
            _ => Err(r#"expected a decimal in quotes, like "1250.50": a bare fraction can lose digits"#),
        }
        .map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Bson::deserialize(deserializer)? {
            Bson::DateTime(date) => Ok(Self(date)),
            other => other.as_str().unwrap_or_default().parse().map_err(D::Error::custom),
        }
    }
}

impl JsonSchema for Decimal {
    fn schema_name() -> Cow<'static, str> {
        "Decimal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "decimal", "examples": ["1250.50"] })
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "date-time" })
    }
}
