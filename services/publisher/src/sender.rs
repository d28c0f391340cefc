//! Sends messages with confirms: different entities at once, each entity's one after another.
//!
//! A resend after a nack would overtake whatever followed it, so an entity never has more than one
//! message unconfirmed.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{Channel, Confirmation};
use lastevent::core::EventId;
use lastevent::{Action, Error, Result, amqp};

use crate::Broker;
use crate::message::Message;

/// After this long without a confirm the stall is reported. The messages stay in flight.
const QUIET: Duration = Duration::from_secs(3);

/// One channel's worth of publishing, which can be resumed after any error.
pub struct Sender {
    broker: Broker,
    /// Set to send to one queue, past the exchange.
    queue: Option<String>,
    channel: Option<Channel>,
    messages: Vec<Message>,
    is_settled: Vec<bool>,
    /// The ids of messages that no queue took.
    returned: HashSet<EventId>,
    /// For each message of the current round, the same entity's next one.
    successors: Vec<Option<usize>>,
    in_flight: FuturesUnordered<BoxFuture<'static, (usize, lapin::Result<Confirmation>)>>,
}

impl Sender {
    pub fn new(broker: &Broker, queue: Option<String>) -> Self {
        Self {
            broker: broker.clone(),
            queue,
            channel: None,
            messages: Vec::new(),
            is_settled: Vec::new(),
            returned: HashSet::default(),
            successors: Vec::new(),
            in_flight: FuturesUnordered::new(),
        }
    }

    /// Replaces what there is to send. Oversized messages count as settled, since the broker would close the channel.
    pub fn load(&mut self, messages: Vec<Message>) {
        if !self.in_flight.is_empty() {
            (self.channel, self.in_flight) = (None, FuturesUnordered::new());
        }
        self.is_settled = messages.iter().map(|message| message.is_oversized).collect();
        self.successors = vec![None; messages.len()];
        self.messages = messages;
        self.returned.clear();
    }

    /// Sends what is still unconfirmed, and returns the loaded messages that reached no queue: unbound or oversized.
    pub async fn flush(&mut self) -> Result<Vec<Message>> {
        let mut was_refused = false;
        loop {
            if self.in_flight.is_empty() {
                if was_refused {
                    let remedy = "Drain the queue that is full, or raise its limit; the messages are sent again";
                    return Err(Error::new(Action::Retry, "RabbitMQ refused messages with a nack", remedy));
                }
                if !self.start_round().await? {
                    let is_left = |message: &&Message| message.is_oversized || self.returned.contains(&message.id);
                    return Ok(self.messages.iter().filter(is_left).cloned().collect());
                }
            }
            // A timer for each confirm would cost more than the confirm.
            let confirm = match self.in_flight.next().now_or_never() {
                Some(confirm) => confirm,
                None => tokio::time::timeout(QUIET, self.in_flight.next()).await.map_err(|_| self.stall())?,
            };
            match confirm {
                Some((index, Ok(confirmation))) => was_refused |= !self.settle(index, confirmation)?,
                Some((_, Err(error))) => return Err(self.abandon_channel(error).await),
                None => {}
            }
        }
    }

    /// Publishes each entity's first unconfirmed message, up to the next barrier.
    async fn start_round(&mut self) -> Result<bool> {
        let mut unconfirmed = (0..self.messages.len()).filter(|index| !self.is_settled[*index]).peekable();
        let Some(&first) = unconfirmed.peek() else { return Ok(false) };
        let (mut heads, mut tails) = (Vec::new(), HashMap::default());
        let is_in_round = |index: &usize| {
            *index == first || !(self.messages[first].is_barrier() || self.messages[*index].is_barrier())
        };
        for index in unconfirmed.take_while(is_in_round) {
            self.successors[index] = None;
            match tails.insert(&self.messages[index].entity_id, index) {
                Some(earlier) => self.successors[earlier] = Some(index),
                None => heads.push(index),
            }
        }
        if !self.channel.as_ref().is_some_and(|channel| channel.status().connected()) {
            self.channel = Some(self.broker.channel().await?);
        }
        heads.into_iter().try_for_each(|index| self.publish(index)).map(|()| true)
    }

    fn publish(&mut self, index: usize) -> Result<()> {
        let (Some(channel), message) = (self.channel.clone(), &self.messages[index]) else { return Ok(()) };
        let (exchange, routing_key) = match &self.queue {
            Some(queue) => (ShortString::default(), amqp::name(queue)?),
            None => (amqp::name(self.broker.exchange())?, message.routing_key()),
        };
        let (body, properties) = (message.body.clone(), message.properties());
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let confirmed =
            async move { channel.basic_publish(exchange, routing_key, mandatory, &body, properties).await?.await };
        self.in_flight.push(confirmed.map(move |confirmation| (index, confirmation)).boxed());
        Ok(())
    }

    /// Returns whether the broker took the message.
    fn settle(&mut self, index: usize, confirmation: Confirmation) -> Result<bool> {
        let is_ack = confirmation.is_ack();
        // A return comes attached to whichever confirm follows it, not to its own.
        let returned = confirmation.take_message().and_then(|returned| returned.properties.message_id().clone());
        self.returned.extend(returned.and_then(|id| id.as_str().parse::<EventId>().ok()));
        self.is_settled[index] = is_ack;
        if let Some(next) = self.successors[index].filter(|_| is_ack) {
            self.publish(next)?;
        }
        Ok(is_ack)
    }

    async fn abandon_channel(&mut self, mut error: lapin::Error) -> Error {
        self.channel = None;
        while let Ok(Some((index, outcome))) = tokio::time::timeout(QUIET, self.in_flight.next()).await {
            match outcome {
                Ok(confirmation) => _ = self.settle(index, confirmation),
                // The broker's own words say more than "the channel is closed".
                Err(reply) if reply.is_amqp_error() => error = reply,
                Err(_) => {}
            }
        }
        // Once returns are arriving, one for a confirmed message may have gone down with the channel.
        if !self.returned.is_empty() || !self.in_flight.is_empty() {
            let messages = std::mem::take(&mut self.messages);
            self.load(messages);
        }
        error.into()
    }

    fn stall(&self) -> Error {
        if self.broker.is_blocked() {
            Error::new(
                Action::Retry,
                "RabbitMQ has blocked publishers with a memory or disk alarm",
                "Free memory or disk on the broker",
            )
        } else {
            Error::new(
                Action::Retry,
                "RabbitMQ is not confirming messages",
                "Check the broker's alarms, its queues' quorum and the network",
            )
        }
    }
}
