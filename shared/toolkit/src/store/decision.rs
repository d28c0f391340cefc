//! What a command sees, and what it answers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Entity;
use crate::Time;

/// What a command that changes or deletes an entity returns.
pub type Decision<Event> = Result<Events<Event>, Refusal>;

/// What a command that creates an entity returns.
pub type Creation<E> = Result<(E, Events<<E as Entity>::Event>), Refusal>;

/// The circumstances of a command.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The entity's id.
    pub id: String,
    pub actor: Option<String>,
    pub roles: Arc<[String]>,
    pub now: Time,
    pub command_id: String,
}

impl Context {
    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|held| held == role)
    }

    pub(super) fn new(id: String, actor: Option<String>, roles: Arc<[String]>) -> Self {
        Self { id, actor, roles, now: Time::now(), command_id: uuid::Uuid::now_v7().to_string() }
    }
}

/// The domain's "no". Nothing is written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// For programs, such as `limit-too-high`.
    pub code: String,
    /// For people.
    pub message: String,
}

impl Refusal {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }
}

/// What happened: one event (`event.into()`), several (`[first, second].into()`) or none.
#[derive(Clone, Debug)]
pub struct Events<Event> {
    pub(super) list: Vec<Event>,
    pub(super) remarks: Remarks,
}

/// What a command says about its events.
#[derive(Clone, Debug, Default)]
pub(super) struct Remarks {
    pub reason: Option<String>,
    pub effective_on: Option<Time>,
    /// The wrong command's id, and the fields as it should have set them.
    pub correction: Option<(String, Result<bson::RawDocumentBuf, bson::error::Error>)>,
}

impl<Event> Events<Event> {
    /// No change: nothing is written, even if the command touched the state.
    pub fn none() -> Self {
        Vec::new().into()
    }

    /// Records why, in the trail. It does not go on the bus.
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.remarks.reason = Some(reason.into());
        self
    }

    /// Says when the change took effect in the business, if that is not now.
    pub fn effective_on(mut self, time: impl Into<Option<Time>>) -> Self {
        self.remarks.effective_on = time.into();
        self
    }

    /// Makes this a correction of an earlier command. `fields` is a struct or map of the top-level
    /// fields as that command should have set them; they take effect when it did.
    pub fn correcting(mut self, command_id: impl Into<String>, fields: impl Serialize) -> Self {
        self.remarks.correction = Some((command_id.into(), bson::serialize_to_raw_document_buf(&fields)));
        self
    }
}

impl<Event> From<Vec<Event>> for Events<Event> {
    fn from(list: Vec<Event>) -> Self {
        Self { list, remarks: Remarks::default() }
    }
}

impl<Event> From<Event> for Events<Event> {
    fn from(event: Event) -> Self {
        vec![event].into()
    }
}

impl<Event, const N: usize> From<[Event; N]> for Events<Event> {
    fn from(events: [Event; N]) -> Self {
        Vec::from(events).into()
    }
}
