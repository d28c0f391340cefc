//! The hash that chains trail entries, over their bytes as stored.
//!
//! `values` is SHA-256 of the salt and the value fields. `hash` is SHA-256 of the previous entry's
//! hash, `values` and every other field. Erasure removes the value fields and the salt, after
//! which `values` reveals nothing and `hash` still holds.

use bson::RawDocument;
use sha2::{Digest, Sha256};

use crate::entry::VALUE_FIELDS;
use crate::raw::{Value, Writer};

pub type Hash = [u8; 32];
pub type Salt = [u8; 16];

/// What the first entry has for `previous`.
pub const GENESIS: Hash = [0; 32];

/// An entry's `seal` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    pub previous: Hash,
    pub values: Hash,
    pub hash: Hash,
    /// `None` once the values are erased.
    pub salt: Option<Salt>,
}

/// Why an entry does not match its own seal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("its seal is missing or malformed")]
    Unsealed,
    #[error("a field such as its position, actor, type or time was altered")]
    FieldAltered,
    #[error("its values were altered")]
    ValuesAltered,
}

impl Seal {
    pub(crate) fn new(previous: Hash, salt: Salt, other_fields: &[u8], values: Hash) -> Self {
        Self { previous, values, hash: hash_all(&[&previous, &values, other_fields]), salt: Some(salt) }
    }

    /// The seal as stored, unchecked.
    pub fn of(entry: &RawDocument) -> Option<Self> {
        Self::read(Value::from(entry).get("seal")?)
    }

    pub(crate) fn read(seal: Value<'_>) -> Option<Self> {
        let bytes = |key| seal.get(key)?.as_binary().map(|(_, payload)| payload);
        let hash = |key| bytes(key)?.try_into().ok();
        let salt = bytes("salt").map(Salt::try_from).transpose().ok()?;
        Some(Self { previous: hash("previous")?, values: hash("values")?, hash: hash("hash")?, salt })
    }

    /// The seal of a whole entry (overflow included), if the entry still matches it.
    ///
    /// The caller checks `previous` against the entry before, and a missing salt against an erasure.
    pub fn check(entry: &RawDocument) -> Result<Self, Flaw> {
        let seal = Self::of(entry).ok_or(Flaw::Unsealed)?;
        let mut stored_seal = Writer::with_capacity(192);
        seal.write(&mut stored_seal);
        let mut others = Sha256::new().chain_update(seal.previous).chain_update(seal.values);
        let mut values = Sha256::new().chain_update(seal.salt.unwrap_or_default());
        let mut has_values = false;
        for field in Value::from(entry).fields() {
            if VALUE_FIELDS.iter().any(|name| name.as_bytes() == field.key) {
                values.update(field.encoded);
                has_values = true;
            } else if field.encoded != stored_seal.written() {
                others.update(field.encoded);
            }
        }
        if others.finalize()[..] != seal.hash {
            Err(Flaw::FieldAltered)
        } else if (seal.salt.is_some() || has_values) && values.finalize()[..] != seal.values {
            Err(Flaw::ValuesAltered)
        } else {
            Ok(seal)
        }
    }

    pub(crate) fn write(&self, entry: &mut Writer) {
        entry.document("seal", |seal| {
            seal.binary("previous", &self.previous).binary("values", &self.values).binary("hash", &self.hash);
            self.salt.inspect(|salt| _ = seal.binary("salt", salt));
        });
    }
}

pub(crate) fn hash_all(parts: &[&[u8]]) -> Hash {
    parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
}
