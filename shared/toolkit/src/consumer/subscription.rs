//! One connection's worth of consuming: deliveries are read, and dealt to lanes by entity.

use std::hash::BuildHasher;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::Connection;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, BasicQosOptions};
use lapin::types::FieldTable;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::lane::{self, Job, Lane, MAX_GROUP};
use super::{Consumer, Handler, Message};
use crate::amqp::{self, watched};
use crate::error::{Error, Result};
use crate::trace::Span;

pub(super) struct Subscription<'a> {
    consumer: &'a Consumer,
    connection: Arc<Connection>,
    deliveries: lapin::Consumer,
    prefetch: u16,
}

impl<'a> Subscription<'a> {
    pub async fn open(consumer: &'a Consumer) -> Result<Self> {
        let connection = consumer.queue.declare().await?;
        let channel = watched(connection.create_channel()).await?;
        // Quorum queues allow no more than 2,000.
        let prefetch = (consumer.concurrency * MAX_GROUP).min(2000) as u16;
        watched(channel.basic_qos(prefetch, BasicQosOptions::default())).await?;
        let (queue, options) = (amqp::name(&consumer.queue.name)?, BasicConsumeOptions::default());
        let deliveries = watched(channel.basic_consume(queue, "".into(), options, FieldTable::default())).await?;
        // Counters start at zero, so that alerts see their first increase.
        lane::OUTCOMES.into_iter().for_each(|outcome| consumer.count(outcome, 0));
        Ok(Self { consumer, connection: Arc::new(connection), deliveries, prefetch })
    }

    /// Handles messages until `stop` or the end of the connection. What is left goes back to the queue.
    pub async fn serve<E: DeserializeOwned>(
        mut self,
        handler: &impl Handler<E>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (consumer, end) = (self.consumer, stop.child_token());
        let (mut senders, mut lanes) = (Vec::new(), Vec::new());
        for number in 0..consumer.concurrency {
            let (sender, jobs) = mpsc::unbounded_channel();
            senders.push(sender);
            lanes.push(Lane::new(consumer, number).run(jobs, handler, &end));
        }
        let connection = self.connection.clone();
        let dealing = async {
            let outcome = tokio::select! {
                () = end.cancelled() => Ok(()),
                dealt = self.deal(&senders) => dealt,
                never = consumer.queue.stay_bound(&connection) => never,
            };
            end.cancel();
            outcome
        };
        let (outcome, _) = tokio::join!(dealing, join_all(lanes));
        // Closing returns the unfinished messages before the next replica becomes active. Cancelling
        // the subscription, as dropping it does, would let that replica overtake them.
        _ = watched(self.connection.close(200, "OK".into())).await;
        outcome
    }

    async fn deal<E: DeserializeOwned>(&mut self, lanes: &[mpsc::UnboundedSender<Job<E>>]) -> Result<()> {
        let consumer = self.consumer;
        let turns = Arc::new(Semaphore::new(self.prefetch.into()));
        let mut is_active = false;
        while let Some(delivery) = self.deliveries.next().await {
            let Delivery { data, acker, properties, .. } = delivery?;
            if !std::mem::replace(&mut is_active, true) {
                tracing::info!(queue = consumer.queue.name, "active");
                consumer.health.outlast_outages(|| consumer.inbox.take_over()).await?;
            }
            let mut message = match Message::<E>::parse(&data, &consumer.queue.entities) {
                Ok(message) => message,
                Err(cause) => {
                    let id = properties.message_id().as_ref().map_or("", |id| id.as_str());
                    lane::dead_letter(consumer, &acker, id, &cause).await;
                    continue;
                }
            };
            let span = Span::processing(
                &consumer.queue.name,
                &message.id,
                &message.event_type,
                message.traceparent.as_deref(),
            );
            message.traceparent = span.traceparent().or(message.traceparent);
            // A barrier takes every turn: it waits for all earlier messages, and all later ones wait for it.
            let wanted = if message.is_barrier() { self.prefetch.into() } else { 1 };
            let turn = turns.clone().acquire_many_owned(wanted).await.expect("it is never closed");
            let lane = foldhash::quality::FixedState::default().hash_one(&message.entity_id) as usize % lanes.len();
            _ = lanes[lane].send(Job { message, acker, span, _turn: turn });
        }
        Err(Error::retry("RabbitMQ ended the subscription, as it does when the queue is deleted"))
    }
}
