//! Handles its share of the entities in order, with as many messages in a transaction as are waiting.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use lapin::Acker;
use lapin::options::{BasicAckOptions, BasicRejectOptions};
use mongodb::ClientSession;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::failure::Cause;
use super::{Consumer, Failure, Handler, Message};
use crate::error::{Error, retry_delays};
use crate::mongo::{code, watched};
use crate::trace::Span;

pub(super) const MAX_GROUP: usize = 64;

/// A transaction takes no further message after this, so that a slow handler holds no locks for long.
const GROUP_TIME: Duration = Duration::from_millis(200);

/// Half of the minute that MongoDB gives a transaction.
const HANDLER_TIME: Duration = Duration::from_secs(30);

/// The least retries after a failure that may not be the message's, whatever the consumer's setting.
const UNCLEAR_RETRIES: u32 = 2;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

const HANDLED: &str = "handled";
const DUPLICATE: &str = "duplicate";
const RETRIED: &str = "retried";
const DEAD_LETTERED: &str = "dead-lettered";
pub(super) const OUTCOMES: [&str; 4] = [HANDLED, DUPLICATE, RETRIED, DEAD_LETTERED];

pub(super) struct Job<E> {
    pub message: Message<E>,
    pub acker: Acker,
    pub span: Span,
    pub _turn: OwnedSemaphorePermit,
}

pub(super) struct Lane<'a> {
    consumer: &'a Consumer,
    number: usize,
    /// Kept only while its transactions succeed: after a failure, its state is not known.
    session: Option<ClientSession>,
    /// How many of the group's messages the last transaction came to.
    reached: usize,
    /// How many of the next messages get a transaction each, to find out which one fails.
    suspects: usize,
    /// How often in a row the first message has failed by its own fault.
    faults: u32,
    is_stalled: bool,
}

impl<'a> Lane<'a> {
    pub fn new(consumer: &'a Consumer, number: usize) -> Self {
        Self { consumer, number, session: None, reached: 0, suspects: 0, faults: 0, is_stalled: false }
    }

    pub async fn run<E>(
        mut self,
        mut jobs: mpsc::UnboundedReceiver<Job<E>>,
        handler: &impl Handler<E>,
        end: &CancellationToken,
    ) {
        let (mut waiting, mut delays) = (Vec::new(), retry_delays());
        while !end.is_cancelled() {
            if waiting.is_empty() {
                end.run_until_cancelled(jobs.recv_many(&mut waiting, MAX_GROUP)).await;
                continue;
            }
            let group = if self.suspects > 0 { &waiting[..1] } else { &waiting[..] };
            let pause = match self.transact(group, handler).await {
                Ok(()) => {
                    let done = self.settle(&mut waiting);
                    // An ack fails only with its connection, and the inbox knows the message when it comes again.
                    let mut acks = Vec::new();
                    for job in &done {
                        acks.push(job.acker.ack(BasicAckOptions::default()));
                    }
                    _ = timeout(crate::mongo::PATIENCE, join_all(acks)).await;
                    delays = retry_delays();
                    continue;
                }
                Err(Failure(Cause::Outage(error))) => {
                    // Lanes that write to one document collide all the time, and one of them gets on.
                    if error.server_code() != Some(code::WRITE_CONFLICT) {
                        self.faults = 0;
                        self.report(Some(&error));
                    }
                    delays.next().unwrap_or_default()
                }
                Err(Failure(Cause::Fault(cause))) => self.blame(&mut waiting, &cause, 0).await,
                Err(Failure(Cause::Unclear(cause))) => self.blame(&mut waiting, cause, UNCLEAR_RETRIES).await,
            };
            end.run_until_cancelled(sleep(pause)).await;
        }
        self.report(None);
    }

    /// Commits the first of the group's messages, and as many more as there is time for.
    async fn transact<E>(&mut self, group: &[Job<E>], handler: &impl Handler<E>) -> Result<(), Failure> {
        self.reached = 0;
        let mut session = match self.session.take() {
            Some(session) => session,
            None => self.consumer.inbox.session(self.number).await.map_err(Failure::of_inbox)?,
        };
        let outcome = self.handle_group(group, handler, &mut session).await;
        match &outcome {
            Ok(()) => self.session = Some(session),
            Err(_) => _ = watched(session.abort_transaction()).await,
        }
        outcome
    }

    async fn handle_group<E>(
        &mut self,
        group: &[Job<E>],
        handler: &impl Handler<E>,
        session: &mut ClientSession,
    ) -> Result<(), Failure> {
        let (inbox, started) = (&self.consumer.inbox, Instant::now());
        let ids: Vec<&str> = group.iter().map(|job| job.message.id.as_str()).collect();
        let mut known = inbox.begin(session, &ids).await.map_err(Failure::of_inbox)?;
        let mut handled = Vec::new();
        for Job { message, .. } in group {
            self.reached += 1;
            if known.insert(message.id.clone()) {
                let handling = AssertUnwindSafe(handler(message, session)).catch_unwind();
                let overdue = |_| Failure(Cause::Unclear("the handler took over 30 s"));
                let returned = timeout(HANDLER_TIME, handling).await.map_err(overdue)?;
                returned.map_err(|_| Failure::fault("the handler panicked"))??;
                handled.push(message.id.as_str());
            }
            if started.elapsed() > GROUP_TIME {
                break;
            }
        }
        inbox.commit(session, &handled).await.map_err(Failure::of_inbox)?;
        self.consumer.count(HANDLED, handled.len());
        self.consumer.count(DUPLICATE, self.reached - handled.len());
        Ok(())
    }

    /// Deals with a fault in the last transaction, and returns the pause before the next.
    async fn blame<E>(&mut self, waiting: &mut Vec<Job<E>>, cause: &str, least_retries: u32) -> Duration {
        if self.reached != 1 {
            self.suspects = self.suspects.max(self.reached);
            return Duration::ZERO;
        }
        let (consumer, message) = (self.consumer, &waiting[0].message);
        if self.faults < consumer.retries.max(least_retries) {
            tracing::warn!(queue = consumer.queue.name, id = message.id, "a message will be tried again: {cause}");
            consumer.count(RETRIED, 1);
            self.faults += 1;
            return consumer.first_delay.saturating_mul(2u32.saturating_pow(self.faults - 1)).min(MAX_RETRY_DELAY);
        }
        // The handler may have met an outage without knowing it for one. If so, this fails too.
        match consumer.inbox.session(self.number).await {
            Ok(session) => self.session = Some(session),
            Err(_) => return Duration::ZERO,
        }
        for mut job in self.settle(waiting) {
            job.span.fail(DEAD_LETTERED);
            dead_letter(consumer, &job.acker, &job.message.id, cause).await;
        }
        Duration::ZERO
    }

    /// Takes the messages that the last transaction came to off the lane.
    fn settle<E>(&mut self, waiting: &mut Vec<Job<E>>) -> Vec<Job<E>> {
        self.report(None);
        (self.faults, self.suspects) = (0, self.suspects.saturating_sub(self.reached));
        waiting.drain(..self.reached).collect()
    }

    fn report(&mut self, error: Option<&Error>) {
        if std::mem::replace(&mut self.is_stalled, error.is_some()) || error.is_some() {
            self.consumer.health.report_worker(&format!("consume/{}/{}", self.consumer.queue.name, self.number), error);
        }
    }
}

pub(super) async fn dead_letter(consumer: &Consumer, acker: &Acker, id: &str, cause: &str) {
    if let Ok(true) = crate::amqp::watched(acker.reject(BasicRejectOptions { requeue: false })).await {
        let queue = &consumer.queue.name;
        tracing::error!(queue, id, "a message went to {queue}.dead: {cause}");
        consumer.count(DEAD_LETTERED, 1);
    }
}
