//! A real queue, as a consumer sees it.

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, Consumer, ExchangeKind};
use lastevent_stack::{PATIENCE, Rabbit};
use serde::Deserialize;
use serde_json::Value;

/// A durable quorum queue. Messages stay in it until [`next`](Self::next) is first called.
pub struct Queue {
    pub name: String,
    pub channel: Channel,
    consumer: Option<Consumer>,
    _connection: Connection,
}

impl Queue {
    /// Declares the exchange and the queue, and binds them. The same call reconnects to both.
    pub async fn bind(
        rabbit: &Rabbit,
        exchange: &str,
        name: &str,
        routing_key: &str,
        mut arguments: FieldTable,
    ) -> Self {
        let connection = rabbit.connect().await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel.exchange_declare(exchange.into(), ExchangeKind::Topic, durable, FieldTable::default()).await.unwrap();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments).await.unwrap();
        channel
            .queue_bind(
                name.into(),
                exchange.into(),
                routing_key.into(),
                QueueBindOptions::default(),
                FieldTable::default(),
            )
            .await
            .unwrap();
        Self { name: name.into(), channel, consumer: None, _connection: connection }
    }

    /// The next CloudEvent, checked against the promises about its envelope.
    pub async fn next(&mut self) -> Value {
        if self.consumer.is_none() {
            let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
            self.consumer = Some(
                self.channel
                    .basic_consume(self.name.as_str().into(), "".into(), options, FieldTable::default())
                    .await
                    .unwrap(),
            );
        }
        let delivery = tokio::time::timeout(PATIENCE, self.consumer.as_mut().unwrap().next()).await;
        let delivery = delivery.expect("no message came").unwrap().unwrap();
        let mut parser = serde_json::Deserializer::from_slice(&delivery.data);
        parser.disable_recursion_limit();
        let event = Value::deserialize(&mut parser).unwrap();
        assert_eq!(delivery.properties.message_id().as_ref().map(|id| id.as_str()), event["id"].as_str());
        assert_eq!(*delivery.properties.delivery_mode(), Some(2));
        event
    }

    /// The first deliveries of the next `count` events. Delivery is at least once, so repeats are skipped.
    pub async fn take(&mut self, count: usize) -> Vec<Value> {
        let (mut events, mut ids) = (Vec::new(), std::collections::HashSet::new());
        while events.len() < count {
            let event = self.next().await;
            if ids.insert(event["id"].clone()) {
                events.push(event);
            }
        }
        events
    }
}
