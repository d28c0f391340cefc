//! Reads an event's type and data as a variant of the consumer's enum.

use std::cell::Cell;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, EnumAccess, Error as _, VariantAccess, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Error;
use serde_json::value::RawValue;

/// The first variant that has one of `names`, or `None` if the enum has no such variant.
///
/// Serde alone cannot tell an unknown type, which is normal, from a known one whose data does not fit.
pub(super) fn read<E: DeserializeOwned>(names: [&str; 2], data: &RawValue) -> Result<Option<E>, Error> {
    let is_unknown = Cell::new(false);
    let read = E::deserialize(Choice { names, data, is_unknown: &is_unknown });
    if is_unknown.get() { Ok(None) } else { read.map(Some) }
}

struct Choice<'a> {
    names: [&'a str; 2],
    data: &'a RawValue,
    is_unknown: &'a Cell<bool>,
}

struct Chosen<'a> {
    name: &'a str,
    data: &'a RawValue,
}

impl<'de> Deserializer<'de> for Choice<'de> {
    type Error = Error;

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self.names.into_iter().find(|name| variants.contains(name)) {
            Some(name) => visitor.visit_enum(Chosen { name, data: self.data }),
            None => self.deserialize_unit(visitor),
        }
    }

    /// `()` stands for an enum without variants.
    fn deserialize_unit<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        self.is_unknown.set(true);
        Err(Error::custom("no such variant"))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("events are an enum in serde's default form"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit_struct
        newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> EnumAccess<'de> for Chosen<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(StrDeserializer::<Error>::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Chosen<'de> {
    type Error = Error;

    /// Whatever data the event has gained, a variant without fields still fits.
    fn unit_variant(self) -> Result<(), Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.data)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.data.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.data.deserialize_struct("", fields, visitor)
    }
}
