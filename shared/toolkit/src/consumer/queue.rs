//! A consumer's queue, its bindings and its dead-letter queue.

use std::time::Duration;

use lapin::options::{QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection};
use tokio::time::sleep;

use crate::amqp::{self, watched};
use crate::config::RabbitMq;
use crate::error::{Error, Result};

const REBIND_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Queue {
    rabbitmq: RabbitMq,
    pub name: String,
    pub entities: Vec<String>,
    routing_keys: Vec<String>,
}

impl Queue {
    pub fn new(rabbitmq: &RabbitMq, name: String) -> Self {
        Self { rabbitmq: rabbitmq.clone(), name, entities: Vec::new(), routing_keys: Vec::new() }
    }

    pub fn bind(&mut self, entity: &str, types: &[&str]) {
        // People copy the type from a message, where it has the prefix.
        let prefix = format!("{entity}.");
        let types = types.iter().map(|name| name.trim_prefix(&prefix)).chain(["Gap", "Erased"]);
        self.routing_keys.extend(types.map(|name| format!("{prefix}{name}")));
        self.entities.push(entity.into());
    }

    /// Opens a connection on which the queues exist and are bound.
    pub async fn declare(&self) -> Result<Connection> {
        if self.name.is_empty() || self.entities.is_empty() {
            let remedy = r#"Give it a name, and call follow with an entity such as "customer""#;
            return Err(Error::stop("the consumer has no name or follows nothing", remedy));
        }
        let dead_letters = format!("{}.dead", self.name);
        let text = |text: &str| AMQPValue::LongString(text.into());
        let mut lasting = FieldTable::default();
        lasting.insert("x-queue-type".into(), text("quorum"));
        // The broker counts each restart of a consumer as a delivery, and by default gives up after 20.
        lasting.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        let mut ordered = lasting.clone();
        ordered.insert("x-single-active-consumer".into(), AMQPValue::Boolean(true));
        ordered.insert("x-dead-letter-exchange".into(), text(""));
        ordered.insert("x-dead-letter-routing-key".into(), text(&dead_letters));
        ordered.insert("x-dead-letter-strategy".into(), text("at-least-once"));
        // Without this the strategy silently falls back to at most once.
        ordered.insert("x-overflow".into(), text("reject-publish"));

        let connection = self.rabbitmq.connect("consumer").await?;
        let channel = self.rabbitmq.open_exchange(&connection).await?;
        for (name, arguments) in [(&dead_letters, lasting), (&self.name, ordered)] {
            watched(channel.queue_declare(amqp::name(name)?, QueueDeclareOptions::durable(), arguments)).await?;
        }
        self.declare_bindings(&channel).await?;
        Ok(connection)
    }

    /// Deleting the exchange takes the bindings with it, and the broker tells no consumer. This does not
    /// declare it again: the publisher must wait until the other consumers can be bound too.
    pub async fn stay_bound(&self, connection: &Connection) -> ! {
        loop {
            let binding = async {
                let channel = watched(connection.create_channel()).await?;
                loop {
                    self.declare_bindings(&channel).await?;
                    sleep(REBIND_INTERVAL).await;
                }
            };
            let Err(error): Result<!> = binding.await;
            tracing::warn!(queue = self.name, "cannot renew the bindings: {error}");
            sleep(REBIND_INTERVAL).await;
        }
    }

    async fn declare_bindings(&self, channel: &Channel) -> Result<()> {
        for key in &self.routing_keys {
            let (queue, exchange) = (amqp::name(&self.name)?, amqp::name(&self.rabbitmq.exchange)?);
            let options = QueueBindOptions::default();
            watched(channel.queue_bind(queue, exchange, amqp::name(key)?, options, FieldTable::default())).await?;
        }
        Ok(())
    }
}
