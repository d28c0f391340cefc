//! One call of a command.

use std::sync::Arc;

use serde::Serialize;

use super::CommandError;
use super::receipt::Key;

/// The limit on ids, actors, keys and the like.
const MAX_TEXT_BYTES: usize = 512;

/// A command's input, with who sends it and on what terms.
#[derive(Clone, Debug)]
pub struct Request<I> {
    pub(super) id: Option<String>,
    pub(super) input: I,
    pub(super) options: Options,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub actor: Option<String>,
    pub roles: Arc<[String]>,
    pub expected: Option<Expected>,
    pub idempotency_key: Option<String>,
    pub correlation_id: Option<String>,
    pub traceparent: Option<String>,
}

/// The state that a caller takes the entity to be in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Expected {
    Version(i64),
    /// Any of these ETags. Unlike a version, an ETag does not recur when an entity is re-created.
    Etag(Vec<String>),
    /// Any state, as long as the entity exists.
    Existing,
}

impl<I> Request<I> {
    /// A request to the entity with this id.
    pub fn to(id: impl Into<String>, input: I) -> Self {
        Self { id: Some(id.into()), input, options: Options::default() }
    }

    /// A request to create an entity with a generated id.
    pub fn with_new_id(input: I) -> Self {
        Self { id: None, input, options: Options::default() }
    }

    /// Who sends it. Take this from a credential, never from the caller's word.
    pub fn actor(mut self, actor: impl Into<String>) -> Self {
        self.options.actor = Some(actor.into());
        self
    }

    /// The actor's roles, for the command and the store's rule to look at.
    pub fn roles(mut self, roles: impl Into<Arc<[String]>>) -> Self {
        self.options.roles = roles.into();
        self
    }

    /// Fails with a conflict unless the entity is as expected. Without it, a collision is retried.
    pub fn expecting(mut self, expected: Expected) -> Self {
        self.options.expected = Some(expected);
        self
    }

    /// For 24 hours, the same actor's request with this key gets the first result and changes nothing.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.options.idempotency_key = Some(key.into());
        self
    }

    pub fn correlation_id(mut self, id: impl Into<String>) -> Self {
        self.options.correlation_id = Some(id.into());
        self
    }

    /// The W3C trace context that the event carries on.
    pub fn traceparent(mut self, traceparent: impl Into<String>) -> Self {
        self.options.traceparent = Some(traceparent.into());
        self
    }

    pub(super) fn check(&self) -> Result<(), CommandError> {
        let Options { actor, idempotency_key, correlation_id, traceparent, .. } = &self.options;
        let texts = [
            ("id", &self.id),
            ("actor", actor),
            ("idempotency key", idempotency_key),
            ("correlation id", correlation_id),
            ("traceparent", traceparent),
        ];
        match texts
            .iter()
            .find(|(_, text)| text.as_ref().is_some_and(|text| !(1..=MAX_TEXT_BYTES).contains(&text.len())))
        {
            Some((name, _)) => {
                Err(CommandError::Invalid(format!("the {name} must have from 1 to {MAX_TEXT_BYTES} bytes")))
            }
            None => Ok(()),
        }
    }
}

impl<I: Serialize> Request<I> {
    pub(super) fn idempotency_key_for(&self, collection: &str, command: &str) -> Result<Option<Key>, CommandError> {
        let Some(key) = &self.options.idempotency_key else { return Ok(None) };
        let mut input = serde_json::to_value(&self.input)
            .map_err(|error| CommandError::Invalid(format!("the input is not valid JSON: {error}")))?;
        // A map's order is chance, and must not make a repeat look like another request.
        input.sort_all_objects();
        // The key is stored only as a hash, so it salts the input, which may be a password.
        let request = (key, command, &self.id, &self.options.expected, input);
        Ok(Some(Key::new(&(collection, &self.options.actor, key), &request)))
    }
}
