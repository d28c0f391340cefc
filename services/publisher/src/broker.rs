//! A process's one connection to RabbitMQ.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lapin::options::{ConfirmSelectOptions, ExchangeDeclareOptions};
use lapin::{Channel, Connection, ExchangeKind};
use lastevent::amqp::{self, watched};
use lastevent::config::RabbitMq;
use lastevent::{Error, Result};
use tokio::sync::Mutex;

/// RabbitMQ's default limit. It tells its actual one only by refusing a message.
const DEFAULT_MAX_MESSAGE_BYTES: usize = 16 << 20;

/// Hands out channels, and connects again when the connection is gone. Clones share it.
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

struct Shared {
    settings: RabbitMq,
    connection: Mutex<Option<Connection>>,
    max_message_bytes: AtomicUsize,
}

impl Broker {
    pub fn new(settings: &RabbitMq) -> Self {
        Self(Arc::new(Shared {
            settings: settings.clone(),
            connection: Mutex::default(),
            max_message_bytes: DEFAULT_MAX_MESSAGE_BYTES.into(),
        }))
    }

    pub fn exchange(&self) -> &str {
        &self.0.settings.exchange
    }

    pub fn max_message_bytes(&self) -> usize {
        self.0.max_message_bytes.load(Ordering::Relaxed)
    }

    /// A channel with publisher confirms.
    ///
    /// Only the first connection declares the exchange. One that vanishes later has lost its
    /// bindings too, and events should wait for those, not be parked.
    pub async fn channel(&self) -> Result<Channel> {
        let mut slot = self.0.connection.lock().await;
        let connection = match slot.as_mut() {
            Some(connection) if connection.status().connected() => connection,
            earlier => {
                let is_first = earlier.is_none();
                let connection = self.0.settings.connect("publisher").await?;
                if is_first {
                    self.0.settings.open_exchange(&connection).await?;
                }
                slot.insert(connection)
            }
        };
        let channel = watched(connection.create_channel()).await?;
        watched(channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(channel)
    }

    /// Connects, and checks that the exchange exists as a durable topic exchange. It changes nothing.
    pub async fn check_exchange(&self) -> Result<()> {
        let (connection, exchange) = (self.0.settings.connect("doctor").await?, amqp::name(self.exchange())?);
        let channel = watched(connection.create_channel()).await?;
        let declare = |passive| {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            watched(channel.exchange_declare(exchange.clone(), ExchangeKind::Topic, options, Default::default()))
        };
        declare(true).await?;
        // Only a real declaration compares settings. Publishing needs no right to make one, and
        // an exchange may have arguments, such as an alternate exchange.
        let differs = |error: &Error| ["arg 'type'", "arg 'durable'"].iter().any(|arg| error.cause.contains(arg));
        declare(false).await.err().filter(differs).map_or(Ok(()), Err)
    }

    /// Whether the broker has stopped reading, as it does when memory or disk runs low.
    pub(crate) fn is_blocked(&self) -> bool {
        self.0
            .connection
            .try_lock()
            .is_ok_and(|connection| connection.as_ref().is_some_and(|connection| connection.status().blocked()))
    }

    /// Takes the broker's limit from its refusal of a large message. Returns whether it was one.
    pub(crate) fn learn_limit(&self, error: &Error) -> bool {
        let digits = error
            .cause
            .split_once("max size ")
            .map(|(_, rest)| rest.trim_end_matches(|end: char| !end.is_ascii_digit()));
        let limit = digits.and_then(|digits| digits.parse().ok());
        limit.inspect(|limit| self.0.max_message_bytes.store(*limit, Ordering::Relaxed)).is_some()
    }
}
