//! The quorum queue at which every publisher is measured.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, Consumer};
use lastevent_stack::{PATIENCE, Rabbit};
use tokio::time::timeout;

use crate::customer::serial_in;
use crate::shop::EXCHANGE;

const NAME: &str = "bench";
const PREFETCH: u16 = 1000;
const DELIVERIES_PER_ACK: u64 = 250;

pub struct Queue {
    channel: Channel,
    connection: Connection,
}

/// A consumer, on a channel of its own.
pub struct Arrivals {
    consumer: Consumer,
    channel: Channel,
}

impl Queue {
    /// An empty queue that receives everything from the exchange.
    pub async fn declare(rabbit: &Rabbit) -> Result<Self> {
        let connection = rabbit.connect().await?;
        let channel = connection.create_channel().await?;
        let mut quorum = FieldTable::default();
        quorum.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(NAME.into(), durable, quorum).await?;
        channel.queue_bind(NAME.into(), EXCHANGE.into(), "#".into(), Default::default(), Default::default()).await?;
        Ok(Self { channel, connection })
    }

    pub async fn depth(&self) -> Result<usize> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.channel.queue_declare(NAME.into(), passive, Default::default()).await?;
        Ok(queue.message_count().try_into()?)
    }

    pub async fn consume(&self) -> Result<Arrivals> {
        let channel = self.connection.create_channel().await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let consumer = channel.basic_consume(NAME.into(), "".into(), Default::default(), Default::default());
        Ok(Arrivals { consumer: consumer.await?, channel })
    }

    pub async fn delete(self) -> Result<()> {
        self.channel.queue_delete(NAME.into(), Default::default()).await?;
        Ok(self.connection.close(200, "done".into()).await?)
    }
}

impl Arrivals {
    /// When each of these changes first arrived. Fails if one never does.
    pub async fn of(&mut self, serials: Range<usize>) -> Result<Vec<Instant>> {
        let mut times = vec![None; serials.len()];
        let mut missing = serials.len();
        while missing > 0 {
            let delivery = timeout(PATIENCE, self.consumer.try_next()).await;
            let delivery = delivery.with_context(|| format!("{missing} of {} events never arrived", serials.len()))?;
            let delivery = delivery?.context("the queue is gone")?;
            let now = Instant::now();
            let serial = serial_in(&delivery.data).context("a message describes none of the changes")?;
            if serials.contains(&serial) && times[serial - serials.start].is_none() {
                times[serial - serials.start] = Some(now);
                missing -= 1;
            }
            if delivery.delivery_tag.is_multiple_of(DELIVERIES_PER_ACK) {
                delivery.ack(BasicAckOptions { multiple: true }).await?;
            }
        }
        Ok(times.into_iter().flatten().collect())
    }

    /// RabbitMQ fails the connection if a queue is deleted while its consumer is being cancelled.
    pub async fn close(self) -> Result<()> {
        Ok(self.channel.close(200, "done".into()).await?)
    }
}
