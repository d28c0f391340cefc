//! The handler that publishes a stream.

use foldhash::HashSet;
use lastevent::config::Unroutable;
use lastevent::core::cloudevent;
use lastevent::stream::{Batch, Handler, Stream};
use lastevent::trace::Span;
use lastevent::{Error, Event, Result};

use crate::Broker;
use crate::message::Message;
use crate::parked::Parking;
use crate::sender::Sender;

pub(crate) struct Publisher {
    stream: Stream,
    broker: Broker,
    sender: Sender,
    parking: Parking,
    /// How many of the current batch's portions earlier attempts have finished.
    portions_sent: usize,
    /// Whether the sender holds the current portion from an earlier attempt.
    is_loaded: bool,
    /// For the current portion's events that belong to a trace.
    spans: Vec<Span>,
}

impl Publisher {
    pub fn new(stream: Stream, broker: &Broker) -> Self {
        let parking = Parking::new(&stream.database);
        for counter in ["lastevent_parked_total", "lastevent_dropped_total"] {
            metrics::counter!(counter, "collection" => stream.collection.name.clone()).increment(0);
        }
        Self {
            stream,
            broker: broker.clone(),
            sender: Sender::new(broker, None),
            parking,
            portions_sent: 0,
            is_loaded: false,
            spans: Vec::new(),
        }
    }

    fn span(&self, event: &Event) -> Option<Span> {
        let collection = &self.stream.collection;
        let parent = event.traceparent.as_deref().filter(|_| Span::are_exported() && collection.publishes(event))?;
        let event_type = cloudevent::qualified_type(event, &collection.rules);
        Some(Span::publishing(self.broker.exchange(), &event.id.to_string(), &event_type, Some(parent)))
    }

    async fn park(&mut self, events: &[Event], messages: &[Message], cause: &str, remedy: &str) -> Result<()> {
        if !messages.is_empty() {
            let (collection, ids) =
                (&self.stream.collection, HashSet::from_iter(messages.iter().map(|message| message.id)));
            let events = events.iter().filter(|event| ids.contains(&event.id));
            self.parking.park(collection, events, &Error::stop(cause, remedy)).await?;
            metrics::counter!("lastevent_parked_total", "collection" => collection.name.clone())
                .increment(messages.len() as u64);
        }
        Ok(())
    }

    async fn keep(&mut self, events: &[Event], undelivered: Vec<Message>) -> Result<()> {
        let (oversized, unroutable): (Vec<_>, Vec<_>) =
            undelivered.into_iter().partition(|message| message.is_oversized);
        let remedy = "Raise the broker's max_message_size, then run `lastevent parked retry`";
        self.park(events, &oversized, "it is larger than the broker takes", remedy).await?;

        let collection = self.stream.collection.clone();
        let may_drop =
            |message: &Message| collection.unroutable == Unroutable::Drop && !message.operation.is_always_delivered();
        let (dropped, parked): (Vec<_>, Vec<_>) = unroutable.into_iter().partition(may_drop);
        self.park(events, &parked, "no queue is bound for this type", "Bind one, then run `lastevent parked retry`")
            .await?;
        self.parking.count_dropped(&collection.name, &dropped).await?;
        metrics::counter!("lastevent_dropped_total", "collection" => collection.name.clone())
            .increment(dropped.len() as u64);
        Ok(())
    }

    async fn publish(&mut self, events: &[Event]) -> Result<()> {
        if !self.is_loaded {
            let max_bytes = self.broker.max_message_bytes();
            let messages = events.iter().map(|event| Message::new(event, &self.stream.collection, max_bytes));
            self.sender.load(messages.filter_map(Result::transpose).collect::<Result<_>>()?);
            self.spans = events.iter().filter_map(|event| self.span(event)).collect();
            self.is_loaded = true;
        }
        let undelivered =
            self.sender.flush().await.inspect_err(|error| self.is_loaded = !self.broker.learn_limit(error))?;
        if !undelivered.is_empty() {
            self.keep(events, undelivered).await?;
        }
        self.sender.load(Vec::new());
        self.spans.clear();
        self.is_loaded = false;
        Ok(())
    }
}

impl Handler for Publisher {
    async fn handle(&mut self, batch: Batch<'_>) -> Result<()> {
        for portion in Event::portions(batch.events).skip(self.portions_sent) {
            self.publish(portion).await?;
            self.portions_sent += 1;
        }
        self.portions_sent = 0;
        Ok(())
    }
}
