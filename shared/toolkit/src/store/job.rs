//! A command on its way through the store.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bson::RawDocumentBuf;
use lastevent_core::raw::OwnedValue;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::document::{Decide, Stored};
use super::receipt::Key;
use super::request::Options;
use super::{CommandError, CommandKind, Context, Expected, Outcome};
use crate::Time;

/// How long a command is retried: long enough to outlast an election.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);

pub(super) type Reply = Result<Outcome, CommandError>;

pub(super) struct Job {
    pub id: OwnedValue,
    pub key: Option<Key>,
    pub deadline: Instant,
    /// The server's refusal of this command's write, to be recorded as its result.
    pub rejection: Option<CommandError>,
    context: Context,
    options: Options,
    /// An error if the step before the command failed.
    decide: Result<Decide, CommandError>,
    reply: oneshot::Sender<Reply>,
}

/// The document that a command writes, and how.
pub(super) struct Write {
    pub kind: CommandKind,
    pub document: RawDocumentBuf,
}

impl Job {
    pub fn new(
        id: OwnedValue,
        context: Context,
        options: Options,
        key: Option<Key>,
        decide: Result<Decide, CommandError>,
    ) -> (Self, oneshot::Receiver<Reply>) {
        let (reply, receiver) = oneshot::channel();
        (
            Self { id, key, deadline: Instant::now() + DEADLINE, rejection: None, context, options, decide, reply },
            receiver,
        )
    }

    /// Whether it gets to meet its entity. If not, it has no result of its own worth a receipt.
    pub fn is_prepared(&self) -> bool {
        self.decide.is_ok()
    }

    /// Decides on the entity's current document.
    pub fn run(&mut self, current: Option<Stored<'_>>) -> Result<(Outcome, Option<Write>), CommandError> {
        let decide = self.decide.as_ref().map_err(Clone::clone)?;
        if let Some(rejection) = &self.rejection {
            return Err(rejection.clone());
        }
        let is_as_expected = match (&self.options.expected, current) {
            (None, _) | (Some(Expected::Existing), Some(_)) => true,
            (Some(Expected::Version(version)), _) => current.map_or(0, Stored::version) == *version,
            (Some(Expected::Etag(etags)), Some(current)) => etags.contains(&current.etag()),
            (Some(_), None) => false,
        };
        self.context.now = Time::now();
        // One command's panic must not take down those that share its transaction.
        let change = catch_unwind(AssertUnwindSafe(|| decide(current, &self.context)))
            .unwrap_or_else(|_| Err(CommandError::Defect("the command panicked".into())));
        // A caller who may not act on the entity does not learn its version either.
        if !is_as_expected && !matches!(change, Err(CommandError::Forbidden(_))) {
            return Err(CommandError::Conflict { version: current.map(Stored::version) });
        }
        let change = change?;
        let mut outcome = Outcome {
            id: self.context.id.clone(),
            version: current.map_or(0, Stored::version),
            command_id: None,
            events: change.events.iter().map(|(name, _)| name.clone()).collect(),
            replayed: false,
            committed_by: Default::default(),
        };
        if change.events.is_empty() {
            return Ok((Outcome { command_id: current.and_then(Stored::command_id), ..outcome }, None));
        }
        (outcome.version, outcome.command_id) = (outcome.version + 1, Some(self.context.command_id.clone()));
        // A number keeps the type that it was stored with.
        let id = current.and_then(|stored| stored.0.get("_id")).unwrap_or(self.id.value());
        let document = change.stamped(id, current, &self.context, &self.options)?;
        Ok((outcome, Some(Write { kind: change.kind, document })))
    }

    /// Whether the caller has stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    pub fn finish(self, reply: Reply) {
        // The caller may have stopped waiting.
        _ = self.reply.send(reply);
    }
}
