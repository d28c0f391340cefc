//! An event, ready for the broker.

use bytes::Bytes;
use lapin::BasicProperties;
use lapin::types::ShortString;
use lastevent::config::Collection;
use lastevent::core::EventId;
use lastevent::core::cloudevent::{self, Detail};
use lastevent::core::raw::OwnedValue;
use lastevent::{Event, Operation, Result};

const PERSISTENT: u8 = 2;

/// A CloudEvent with what is needed to route it and keep it in order.
#[derive(Clone, Debug)]
pub struct Message {
    pub id: EventId,
    /// The CloudEvent's `type`.
    pub event_type: String,
    pub entity_id: OwnedValue,
    pub operation: Operation,
    pub body: Bytes,
    /// An id can be so long that even the barest message is too large.
    pub is_oversized: bool,
}

impl Message {
    /// The message for an event under the collection's choices, or `None` if its type is not published.
    pub fn new(event: &Event, collection: &Collection, max_bytes: usize) -> Result<Option<Self>> {
        Self::fitted(event, collection, Detail::Whole, None, max_bytes)
    }

    /// The same for a stored event, which may hold values that have become secret since.
    pub fn redelivered(
        event: Event,
        collection: &Collection,
        most: Detail,
        mark: &str,
        max_bytes: usize,
    ) -> Result<Option<Self>> {
        Self::fitted(&collection.rules.secrets.mask(event), collection, most, Some(mark), max_bytes)
    }

    /// Gives up detail, from `most` on, until the message fits in `max_bytes`.
    fn fitted(
        event: &Event,
        collection: &Collection,
        most: Detail,
        redelivery: Option<&str>,
        max_bytes: usize,
    ) -> Result<Option<Self>> {
        if !collection.publishes(event) {
            return Ok(None);
        }
        let shown = collection.publish_fields()?.select(event);
        let mut body = Vec::with_capacity(shown.size() + 512);
        for detail in [Detail::Whole, Detail::WithoutState, Detail::WithoutValues]
            .into_iter()
            .skip_while(|detail| *detail != most)
        {
            body.clear();
            cloudevent::write(&mut body, &shown, &collection.rules, detail, redelivery);
            if body.len() <= max_bytes {
                break;
            }
        }
        Ok(Some(Self {
            id: event.id,
            event_type: cloudevent::qualified_type(event, &collection.rules),
            entity_id: event.entity_id.clone(),
            operation: event.operation,
            is_oversized: body.len() > max_bytes,
            body: body.into(),
        }))
    }

    /// A gap in the whole collection comes after every earlier event and before every later one.
    pub fn is_barrier(&self) -> bool {
        self.operation == Operation::Gap && self.entity_id.value().is_null()
    }

    /// The type, cut to the 255 bytes that AMQP allows.
    pub fn routing_key(&self) -> ShortString {
        self.event_type[..self.event_type.floor_char_boundary(255)].into()
    }

    pub fn properties(&self) -> BasicProperties {
        BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_content_type(cloudevent::CONTENT_TYPE.into())
            .with_message_id(self.id.to_string().into())
    }
}
