//! Masking of values that must never leave the worker.

use std::sync::Arc;

use bson::RawDocumentBuf;

use crate::paths::{self, InvalidPath, Pattern, Scope};
use crate::raw::{Field, Value, Writer};
use crate::stamp::StampNames;

/// What stands in place of a secret value.
pub const MASK: &str = "***";

/// The `secret` paths of one collection.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    in_state: Vec<Pattern>,
    in_event_data: Vec<Pattern>,
    /// Masked wherever they stand in event data, in any letter case.
    last_keys: Vec<String>,
}

impl Secrets {
    pub fn new(secret_paths: &[impl AsRef<str>], stamp: &StampNames) -> Result<Self, InvalidPath> {
        let mut secrets = Self::default();
        for path in secret_paths {
            let refuse = |problem| Err(InvalidPath { path: path.as_ref().into(), problem });
            let pattern = paths::parse_pattern(path.as_ref())?;
            let is_last_event = |key: &String| key == "lastEvent" || *key == stamp.last_event;
            match pattern.as_slice() {
                [first, data, rest @ ..] if is_last_event(first) && (data == "data" || *data == stamp.data) => {
                    secrets.in_event_data.push(rest.to_vec());
                }
                [first, ..] if first == "_id" => return refuse("cannot be secret: every event names its entity"),
                [first, ..] if is_last_event(first) || stamp.includes(first.as_bytes()) => {
                    return refuse(
                        "is part of the stamp, where only event data can be secret: use \"/lastEvent/data/…\"",
                    );
                }
                _ if pattern.iter().any(|key| key.contains('.')) => {
                    // Read as one key, a dotted path would silently mask nothing.
                    return refuse("has a dot: separate keys with /, or use * for a key that has a dot in it");
                }
                _ => {
                    secrets.last_keys.extend(pattern.iter().rfind(|key| *key != "*").cloned());
                    secrets.in_state.push(pattern);
                }
            }
        }
        Ok(secrets)
    }

    /// Whether a top-level field is a secret or may hold one.
    pub fn reach_into(&self, field: &str) -> bool {
        !self.state().child(field.as_bytes()).is_outside()
    }

    /// The keys that are masked anywhere in event data; `None` if paths into it are masked too.
    pub fn keys_masked_in_events(&self) -> Option<&[String]> {
        self.in_event_data.is_empty().then_some(&self.last_keys)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.in_state.is_empty() && self.in_event_data.is_empty()
    }

    pub(crate) fn state(&self) -> Scope<'_> {
        Scope::root(&self.in_state)
    }

    pub(crate) fn mask_state(&self, fields: &[Field<'_>]) -> Arc<RawDocumentBuf> {
        let secrets = self.state();
        let mut state = Writer::with_capacity(fields.iter().map(|field| field.encoded.len()).sum());
        for field in fields {
            write_masked(&mut state, field.key, field.value, &secrets.child(field.key), &[]);
        }
        Arc::new(state.finish())
    }

    pub(crate) fn write_event_data(&self, out: &mut Writer, data: Value<'_>) {
        write_masked(out, b"", data, &Scope::root(&self.in_event_data), &self.last_keys);
    }

    /// The pointer for a dotted path, cut off where it enters a secret: keys can be secret too.
    pub(crate) fn visible_pointer(&self, dotted: &[u8]) -> String {
        let (mut pointer, mut scope) = (String::new(), self.state());
        for key in dotted.split(|&byte| byte == b'.') {
            paths::push_key(&mut pointer, key);
            scope = scope.child(key);
            if scope.is_matched() {
                break;
            }
        }
        pointer
    }
}

/// Whether `value` is a secret, or has a shape in which the secret cannot be found.
pub(crate) fn hides(scope: &Scope<'_>, value: Value<'_>) -> bool {
    !scope.is_outside() && (scope.is_matched() || !(scope.fits(value) || value.is_null()))
}

pub(crate) fn write_masked(out: &mut Writer, key: &[u8], value: Value<'_>, scope: &Scope<'_>, secret_keys: &[String]) {
    if hides(scope, value) || secret_keys.iter().any(|secret| key.eq_ignore_ascii_case(secret.as_bytes())) {
        out.text(key, MASK);
    } else if !value.is_container() || scope.is_outside() && secret_keys.is_empty() {
        out.value(key, value);
    } else {
        out.container(value.kind, key, |out| {
            for field in value.fields() {
                write_masked(out, field.key, field.value, &scope.child(field.key), secret_keys);
            }
        });
    }
}
