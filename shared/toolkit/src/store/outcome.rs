//! How a command ends.

use lastevent_core::ClusterTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::error::Error;

/// A command that was accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Outcome {
    /// The entity's id.
    pub id: String,
    /// The entity's version after the command.
    pub version: i64,
    /// The id of the command that made this version: this one, unless it changed nothing.
    pub command_id: Option<String>,
    /// The types of its events, in order; none if it changed nothing.
    pub events: Vec<String>,
    /// Whether this is the first result for a repeated idempotency key.
    #[serde(skip)]
    pub replayed: bool,
    /// A cluster time by which it had committed.
    #[serde(skip)]
    pub committed_by: ClusterTime,
}

impl Outcome {
    /// The ETag of this version, with its quotes.
    pub fn etag(&self) -> String {
        super::document::etag(self.version, self.command_id.as_deref())
    }

    pub(super) fn code(&self) -> &'static str {
        match (self.replayed, self.events.is_empty()) {
            (true, _) => "replayed",
            (_, true) => "unchanged",
            _ => "applied",
        }
    }
}

/// Why a command was not applied. Only after [`Unavailable`](Self::Unavailable) is that uncertain.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum CommandError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    #[error("there is no entity with this id")]
    NotFound,
    #[error("an entity with this id already exists")]
    AlreadyExists,
    #[error("the entity is not in the expected state: read it again and decide anew")]
    Conflict {
        /// Its actual version, if it exists.
        version: Option<i64>,
    },
    #[error("another entity already has this value, which the index {index} keeps unique")]
    Duplicate { index: String },
    #[error("this idempotency key was used for a different request: use a new key for each request")]
    KeyReused,
    /// The request, or the document that it leads to, is past a limit or fails a validator.
    #[error("{0}")]
    Invalid(String),
    /// The service's own code or stored data is at fault.
    #[error("{0}")]
    Defect(String),
    /// The command may or may not have been applied: repeat it with the same idempotency key.
    #[error(transparent)]
    #[serde(skip)]
    Unavailable(#[from] Error),
}

impl CommandError {
    /// A stable name for the kind of error, as in metrics and HTTP problem types.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Refused(_) => "refused",
            Self::Forbidden(_) => "forbidden",
            Self::NotFound => "not-found",
            Self::AlreadyExists => "already-exists",
            Self::Conflict { .. } => "conflict",
            Self::Duplicate { .. } => "duplicate",
            Self::KeyReused => "key-reused",
            Self::Invalid(_) => "invalid",
            Self::Defect(_) => "defect",
            Self::Unavailable(_) => "unavailable",
        }
    }

    /// Whether it is an answer to the request, and so what a repeat of its key gets too.
    pub(super) fn is_final(&self) -> bool {
        !matches!(self, Self::Forbidden(_) | Self::KeyReused | Self::Defect(_) | Self::Unavailable(_))
    }
}
