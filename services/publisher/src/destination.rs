//! Sending for a command that has to end, such as a replay.

use std::time::{Duration, Instant};

use lastevent::{Action, Error, Result, retry_delays};

use crate::Broker;
use crate::message::Message;
use crate::sender::Sender;

/// How long one page may fail before the command gives up.
const PATIENCE: Duration = Duration::from_secs(60);

/// Where the messages go: to the exchange, or past it to one queue.
pub struct Destination {
    broker: Broker,
    sender: Sender,
    queue: Option<String>,
}

impl Destination {
    pub async fn connect(broker: Broker, queue: Option<String>) -> Result<Self> {
        // Wrong settings should show at once, not after the patience that an outage gets.
        broker.channel().await?;
        Ok(Self { sender: Sender::new(&broker, queue.clone()), broker, queue })
    }

    pub(crate) fn max_bytes(&self) -> usize {
        self.broker.max_message_bytes()
    }

    /// Returns the messages that reached no queue, or `None` if all must be made again for a smaller limit.
    pub(crate) async fn send(&mut self, messages: Vec<Message>) -> Result<Option<Vec<Message>>> {
        self.sender.load(messages);
        let (started, mut delays) = (Instant::now(), retry_delays());
        loop {
            match (self.sender.flush().await, &self.queue) {
                (Ok(undelivered), Some(queue)) if undelivered.iter().any(|message| !message.is_oversized) => {
                    return Err(Error::stop(format!("there is no queue {queue:?}"), "Declare it, or check its name"));
                }
                (Ok(undelivered), _) => return Ok(Some(undelivered)),
                (Err(error), _) if self.broker.learn_limit(&error) => return Ok(None),
                (Err(error), _) if error.action != Action::Retry || started.elapsed() > PATIENCE => return Err(error),
                (Err(error), _) => tracing::warn!("{error}"),
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }
}
