//! A RabbitMQ consumer whose MongoDB writes take effect once for each event, in each entity's order.
//!
//! ```no_run
//! use lastevent::bson::{Document, doc};
//! use lastevent::consumer::{Consumer, Kind};
//!
//! #[derive(serde::Deserialize)]
//! enum CustomerEvent {
//!     Relocated { city: String },
//! }
//!
//! # async fn run(config: lastevent::Config, shutdown: impl Future<Output = ()>) -> lastevent::Result<()> {
//! let database = config.mongodb.connect().await?;
//! let moves = database.collection::<Document>("moves");
//! let consumer = Consumer::new(config.rabbitmq()?, &database, "moves").follow("customer");
//! consumer.run(shutdown, async |message, session| {
//!     if let Kind::Event(CustomerEvent::Relocated { city }) = &message.kind {
//!         moves.insert_one(doc! { "customer": &message.entity_id, "to": city }).session(session).await?;
//!     }
//!     Ok(())
//! }).await
//! # }
//! ```

mod failure;
mod inbox;
mod lane;
mod message;
mod queue;
mod subscription;
mod variant;

use std::pin::pin;
use std::time::Duration;

use mongodb::{ClientSession, Database};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

pub use self::failure::Failure;
use self::inbox::Inbox;
pub use self::inbox::{COLLECTION as INBOX_COLLECTION, SESSIONS_COLLECTION};
pub use self::message::{Kind, Message};
use self::queue::Queue;
use self::subscription::Subscription;
use crate::config::RabbitMq;
use crate::error::{Error, Result, retry_delays};
use crate::stream::Health;

const MAX_CONCURRENCY: usize = 128;

/// A queue, and the way its messages are handled. Of any number of replicas, one is active.
#[derive(Clone)]
pub struct Consumer {
    queue: Queue,
    inbox: Inbox,
    concurrency: usize,
    retries: u32,
    first_delay: Duration,
    health: Health,
}

impl Consumer {
    /// A consumer of the queue `name`, with its inbox in `database`.
    ///
    /// The handler's collections must come from the same client as `database`.
    pub fn new(rabbitmq: &RabbitMq, database: &Database, name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            inbox: Inbox::new(database, &name),
            queue: Queue::new(rabbitmq, name),
            concurrency: 8,
            retries: 4,
            first_delay: Duration::from_secs(1),
            health: Health::default(),
        }
    }

    /// Subscribes to every event of an entity, such as `customer`.
    pub fn follow(self, entity: &str) -> Self {
        self.follow_types(entity, &["#"])
    }

    /// Subscribes to some types, such as `Registered`, and to the entity's gaps and erasures.
    pub fn follow_types(mut self, entity: &str, types: &[&str]) -> Self {
        self.queue.bind(entity, types);
        self
    }

    /// How many entities are handled at once, from 1 to 128. The default is 8.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// How often a message is tried again after a [fault](Failure::fault) before it is dead-lettered.
    ///
    /// The pause doubles each time, up to a minute. The default is 4 retries, the first after a second.
    pub fn retries(self, retries: u32, first_delay: Duration) -> Self {
        Self { retries, first_delay, ..self }
    }

    /// How long the inbox knows a handled event. The default is 30 days.
    pub fn remember_for(mut self, memory: Duration) -> Self {
        self.inbox.memory = memory;
        self
    }

    /// Reports readiness and outages to `health`.
    pub fn reporting_to(self, health: &Health) -> Self {
        Self { health: health.clone(), ..self }
    }

    /// Declares and binds the queue, and creates the inbox. Nothing published after this is missed.
    pub async fn prepare(&self) -> Result<()> {
        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            let cause = format!("the concurrency is {}", self.concurrency);
            return Err(Error::stop(cause, format!("Choose from 1 to {MAX_CONCURRENCY}")));
        }
        self.queue.declare().await?;
        self.inbox.prepare().await
    }

    /// Prepares, then handles messages until `shutdown`, and finishes the open transactions.
    ///
    /// `E` is the producer's enum of events, or any subset of it. What the handler writes through
    /// the session commits together with the inbox; whatever else it does may happen again.
    /// Only a mistake in the set-up is returned as an error; outages are retried and shown in [`Health`].
    pub async fn run<E: DeserializeOwned>(
        self,
        shutdown: impl Future<Output = ()>,
        handler: impl AsyncFn(&Message<E>, &mut ClientSession) -> Result<(), Failure>,
    ) -> Result<()> {
        let stop = CancellationToken::new();
        let mut consuming = pin!(self.consume(&handler, &stop));
        tokio::select! { outcome = &mut consuming => return outcome, () = shutdown => stop.cancel() }
        consuming.await
    }

    async fn consume<E: DeserializeOwned>(&self, handler: &impl Handler<E>, stop: &CancellationToken) -> Result<()> {
        stop.run_until_cancelled(self.health.outlast_outages(|| self.prepare())).await.transpose()?;
        let (worker, mut delays) = (format!("consume/{}", self.queue.name), retry_delays());
        while let Some(opened) = stop.run_until_cancelled(Subscription::open(self)).await {
            let outcome = match opened {
                Ok(subscription) => {
                    tracing::info!(queue = self.queue.name, "subscribed");
                    self.health.set_ready();
                    self.health.report_worker(&worker, None);
                    delays = retry_delays();
                    subscription.serve(handler, stop).await
                }
                Err(error) => Err(error),
            };
            self.health.report_worker(&worker, outcome.err().as_ref());
            stop.run_until_cancelled(tokio::time::sleep(delays.next().unwrap_or_default())).await;
        }
        Ok(())
    }

    fn count(&self, outcome: &'static str, messages: usize) {
        metrics::counter!("lastevent_consumed_total", "queue" => self.queue.name.clone(), "outcome" => outcome)
            .increment(messages as u64);
    }
}

/// A short name for what [`Consumer::run`] takes.
trait Handler<E>: AsyncFn(&Message<E>, &mut ClientSession) -> Result<(), Failure> {}

impl<E, F: AsyncFn(&Message<E>, &mut ClientSession) -> Result<(), Failure>> Handler<E> for F {}
