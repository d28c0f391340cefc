//! Places in MongoDB's commit order.

use std::fmt;
use std::str::FromStr;

use bson::spec::ElementType as Kind;
use bson::{DateTime, Timestamp};
use serde::{Deserialize, Serialize};

use crate::raw::Value;

/// MongoDB's logical clock. All writes of a transaction share one cluster time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct ClusterTime(u64);

impl ClusterTime {
    pub fn from_value(value: Value<'_>) -> Option<Self> {
        (value.kind == Kind::Timestamp).then(|| Self(u64::from_le_bytes(value.fixed())))
    }

    /// The time in a resume token, which begins with a type byte and the time, in hex.
    pub fn from_resume_token(token: Value<'_>) -> Option<Self> {
        token.get("_data")?.as_str()?.strip_prefix("82")?.get(..16)?.parse().ok()
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// The start of the second in which this time lies.
    pub fn date(self) -> DateTime {
        DateTime::from_millis((self.0 >> 32) as i64 * 1000)
    }
}

impl From<Timestamp> for ClusterTime {
    fn from(timestamp: Timestamp) -> Self {
        Self(u64::from(timestamp.time) << 32 | u64::from(timestamp.increment))
    }
}

impl From<ClusterTime> for Timestamp {
    fn from(time: ClusterTime) -> Self {
        Self { time: (time.0 >> 32) as u32, increment: time.0 as u32 }
    }
}

impl From<ClusterTime> for bson::Bson {
    fn from(time: ClusterTime) -> Self {
        Self::Timestamp(time.into())
    }
}

/// Sixteen hex digits, which sort as the times do.
impl fmt::Display for ClusterTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for ClusterTime {
    type Err = std::num::ParseIntError;

    fn from_str(hex: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(hex, 16).map(Self)
    }
}

/// How far a collection's stream has come: past every change before `time`, and past the first
/// `handled` changes at it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub time: ClusterTime,
    pub handled: i64,
}

impl Position {
    pub fn before(time: ClusterTime) -> Self {
        Self { time, handled: 0 }
    }
}

/// A record's place among those of its entity. Its text sorts the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sequence {
    pub time: ClusterTime,
    /// Which of the entity's changes at this time it is.
    pub ordinal: u32,
    /// Which of its command's events it is.
    pub index: u16,
}

impl Sequence {
    /// After every change at `time`: the place of a record that is no change, such as a baseline.
    pub fn after_changes_at(time: ClusterTime) -> Self {
        Self { time, ordinal: u32::MAX, index: 0 }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (time, rest) = text.split_once('-')?;
        let (ordinal, index) = rest.split_once('-')?;
        Some(Self {
            time: time.parse().ok()?,
            ordinal: u32::from_str_radix(ordinal, 16).ok()?,
            index: u16::from_str_radix(index, 16).ok()?,
        })
    }

    /// As it is displayed, without allocating.
    pub fn text(self) -> [u8; 30] {
        let mut text = [b'-'; 30];
        let mut put = |at: usize, bytes: &[u8]| {
            const_hex::encode_to_slice(bytes, &mut text[at..at + 2 * bytes.len()]).expect("two digits a byte");
        };
        put(0, &self.time.0.to_be_bytes());
        put(17, &self.ordinal.to_be_bytes());
        put(26, &self.index.to_be_bytes());
        text
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.text()))
    }
}
