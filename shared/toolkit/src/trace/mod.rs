//! The spans that follow a command through the publisher to its consumers.
//!
//! A span is empty, and costs one atomic load, unless [`host`](crate::host) has turned export on.
//! Spans hold names and event ids, never an entity's id or values.

#[cfg(feature = "host")]
pub(crate) mod export;

#[cfg(feature = "host")]
use export::Recording;

/// A step of a trace, which ends when it is dropped.
pub struct Span(Option<Box<Recording>>);

#[derive(Clone, Copy)]
enum Role {
    Server,
    Producer,
    Consumer,
}

impl Span {
    /// A command, from its arrival to its commit. Without a `parent` it starts a trace.
    pub(crate) fn command(collection: &str, command: &str, parent: Option<&str>) -> Self {
        let attributes = [("db.collection.name", collection), ("lastevent.command", command)];
        Self(Recording::start(Role::Server, [command, collection], &attributes, parent))
    }

    /// A message, from its sending to the broker's confirm.
    pub fn publishing(exchange: &str, event_id: &str, event_type: &str, parent: Option<&str>) -> Self {
        Self::messaging(Role::Producer, "send", exchange, event_id, event_type, parent)
    }

    /// A message, from its delivery to its acknowledgement.
    pub fn processing(queue: &str, event_id: &str, event_type: &str, parent: Option<&str>) -> Self {
        Self::messaging(Role::Consumer, "process", queue, event_id, event_type, parent)
    }

    /// Whether spans are recorded at all.
    pub fn are_exported() -> bool {
        Recording::is_on()
    }

    /// The W3C trace context that makes a span the child of this one.
    pub fn traceparent(&self) -> Option<String> {
        self.0.as_ref()?.traceparent()
    }

    /// Marks the step as failed. `kind` is a fixed word, since an error's text could hold values.
    pub fn fail(&mut self, kind: &'static str) {
        if let Some(recording) = &mut self.0 {
            recording.fail(kind);
        }
    }

    fn messaging(role: Role, operation: &str, place: &str, id: &str, event_type: &str, parent: Option<&str>) -> Self {
        let attributes = [
            ("messaging.system", "rabbitmq"),
            ("messaging.operation.name", operation),
            ("messaging.operation.type", operation),
            ("messaging.destination.name", place),
            ("messaging.message.id", id),
            ("cloudevents.event_type", event_type),
        ];
        Self(Recording::start(role, [operation, place], &attributes, parent))
    }
}

/// Without `host` there is no exporter, and so never a recording.
#[cfg(not(feature = "host"))]
enum Recording {}

#[cfg(not(feature = "host"))]
impl Recording {
    fn is_on() -> bool {
        false
    }

    fn start(_: Role, _: [&str; 2], _: &[(&'static str, &str)], _: Option<&str>) -> Option<Box<Self>> {
        None
    }

    fn traceparent(&self) -> Option<String> {
        None
    }

    fn fail(&mut self, _: &'static str) {}
}
