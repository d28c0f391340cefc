//! Entities, their commands, and the store that runs them.

mod command;
mod decision;
mod document;
mod given;
mod group;
mod job;
mod line;
mod outcome;
pub mod receipt;
mod request;
mod retry;
mod scheduler;
mod transaction;

use std::sync::Arc;

use bson::Bson;
use lastevent_core::raw::OwnedValue;
use mongodb::Database;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

pub use self::command::{Command, CommandKind};
pub use self::decision::{Context, Creation, Decision, Events, Refusal};
use self::document::Rule;
pub use self::document::Versioned;
pub use self::given::{Given, Then};
use self::job::{DEADLINE, Job};
pub use self::outcome::{CommandError, Outcome};
pub use self::request::{Expected, Request};
use self::transaction::Target;
use crate::error::{Error, Result};
use crate::mongo;
use crate::trace::Span;

/// The state of one kind of thing, stored as the top-level fields of a document.
///
/// Leave out `_id`, `createdOn` and the stamp: the store writes those.
pub trait Entity: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// An enum in serde's default form. A variant's name is the event's type.
    type Event: Serialize + Send + 'static;

    const COLLECTION: &'static str;

    /// The `_id` for an id as callers write it. Override it for ids that are not stored as strings.
    fn parse_id(id: &str) -> Option<Bson> {
        Some(id.into())
    }

    /// An id for a new entity whose creator named none.
    fn new_id() -> String {
        uuid::Uuid::now_v7().to_string()
    }
}

/// Runs commands on one collection. Clones share their transactions, so make one and clone it.
pub struct Store<E> {
    target: Arc<Target>,
    jobs: mpsc::Sender<Job>,
    rule: Rule<E>,
}

impl<E> Clone for Store<E> {
    fn clone(&self) -> Self {
        Self { target: self.target.clone(), jobs: self.jobs.clone(), rule: self.rule }
    }
}

impl<E: Entity> Store<E> {
    /// Checks the server, and creates the collection and that of idempotency keys where missing.
    pub async fn open(database: &Database) -> Result<Self> {
        mongo::cluster_time(database).await?;
        mongo::ensure_collection(database, E::COLLECTION).await?;
        receipt::prepare(database).await?;
        // It starts at zero, so that a rate sees its first increase.
        metrics::counter!("lastevent_write_conflicts_total", "collection" => E::COLLECTION).increment(0);
        let target = Arc::new(Target { database: database.clone(), collection: E::COLLECTION });
        Ok(Self { jobs: scheduler::spawn(target.clone()), target, rule: |_, _| true })
    }

    /// Forbids every command on an entity for which `rule` is false. It sees the entity as the
    /// command's own transaction does, or a new one as it would be created.
    pub fn with_rule(self, rule: fn(&E, &Context) -> bool) -> Self {
        Self { rule, ..self }
    }

    pub fn database(&self) -> &Database {
        &self.target.database
    }

    /// Runs a command, and returns once a majority of MongoDB's members hold its effect.
    ///
    /// Dropping the future does not withdraw the command, but it is no longer retried after a failure.
    pub async fn execute<I: Serialize>(
        &self,
        command: &Command<E, I>,
        mut request: Request<I>,
    ) -> Result<Outcome, CommandError> {
        let mut span = Span::command(E::COLLECTION, command.name(), request.options.traceparent.as_deref());
        request.options.traceparent = span.traceparent().or(request.options.traceparent);
        let result = self.submit(command, request).await.inspect_err(|error| span.fail(error.code()));
        let outcome = result.as_ref().map_or_else(CommandError::code, Outcome::code);
        metrics::counter!("lastevent_commands_total", "collection" => E::COLLECTION, "command" => command.name(), "outcome" => outcome).increment(1);
        result
    }

    /// The entity as the primary has it now.
    pub async fn get(&self, id: &str) -> Result<Option<Versioned<E>>> {
        Versioned::find(self.database(), E::COLLECTION, E::parse_id(id), bson::doc! {}).await
    }

    async fn submit<I: Serialize>(
        &self,
        command: &Command<E, I>,
        request: Request<I>,
    ) -> Result<Outcome, CommandError> {
        request.check()?;
        let key = request.idempotency_key_for(E::COLLECTION, command.name())?;
        let Request { id, input, options } = request;
        let id = id.unwrap_or_else(E::new_id);
        let stored_id = E::parse_id(&id).and_then(|id| OwnedValue::try_from(id).ok());
        let stored_id =
            stored_id.ok_or_else(|| CommandError::Invalid(format!("this is not a valid id for {}", E::COLLECTION)))?;
        let context = Context::new(id, options.actor.clone(), options.roles.clone());
        let decide = match command.prepare(input, &context).await {
            Err(error) if key.is_none() => return Err(error),
            // With a key there may be a first result to give, whatever this step says now.
            prepared => prepared.map(|command| document::on_documents(command, self.rule)),
        };
        let (job, reply) = Job::new(stored_id, context, options, key, decide);
        let overloaded = || Error::retry(format!("{} has more commands waiting than it can run", E::COLLECTION));
        self.jobs.send_timeout(job, DEADLINE).await.map_err(|_| overloaded())?;
        reply.await.map_err(|_| Error::retry("the store is shutting down"))?
    }
}
