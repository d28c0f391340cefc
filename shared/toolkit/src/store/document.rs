//! Between an entity and its stored document.

use bson::{Bson, RawDocument, RawDocumentBuf};
use lastevent_core::raw::{OwnedValue, Value, Writer, index_key};
use lastevent_core::{Json, keep_unknown_fields};
use mongodb::Database;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::command::{CommandKind, Prepared};
use super::decision::Remarks;
use super::request::Options;
use super::{CommandError, Context, Entity};
use crate::error::{Error, Result};
use crate::mongo;

const STORE_FIELDS: [&str; 6] = ["_id", "createdOn", "version", "lastModifiedOn", "lastModifiedBy", "lastEvent"];

/// Limits on what a command may write, just under MongoDB's own.
const MAX_DOCUMENT_BYTES: usize = 16_000_000;
const MAX_DEPTH: usize = 100;
const MAX_EVENTS: usize = 1000;

/// An entity, or a view of one, with its id and version.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Versioned{T}")]
#[non_exhaustive]
pub struct Versioned<T> {
    pub id: String,
    /// 0 for a document that no command has written yet.
    pub version: i64,
    pub state: T,
    /// With its quotes.
    #[serde(skip)]
    pub etag: String,
}

impl<T: DeserializeOwned> Versioned<T> {
    pub(crate) async fn find(
        database: &Database,
        collection: &str,
        id: Option<Bson>,
        visible: bson::Document,
    ) -> Result<Option<Self>> {
        let Some(id) = id else { return Ok(None) };
        let filter = RawDocumentBuf::try_from(&bson::doc! { "_id": { "$eq": id }, "$and": [visible] })?;
        let found =
            mongo::find_page(database, collection, 1, |find| _ = find.value("filter", (&filter).into())).await?;
        found.first().map(|document| Self::read(document)).transpose()
    }

    pub(crate) fn read(document: &RawDocument) -> Result<Self> {
        let stored = Stored(document.into());
        Ok(Self {
            id: Json::default().text(stored.0.get("_id").unwrap_or(Value::NULL)),
            version: stored.version(),
            state: decode(&stored.state())?,
            etag: stored.etag(),
        })
    }
}

pub(super) fn etag(version: i64, command_id: Option<&str>) -> String {
    const NOT_IN_ETAG: &AsciiSet = &CONTROLS.add(b'"').add(b',').add(b' ').add(b'%');
    match command_id {
        Some(id) => format!("\"{version}.{}\"", utf8_percent_encode(id, NOT_IN_ETAG)),
        // As after a read model's baseline. `If-Match` then compares the version alone.
        None => format!("\"{version}\""),
    }
}

/// A document as it is in the collection.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a>(pub Value<'a>);

impl Stored<'_> {
    pub fn version(self) -> i64 {
        self.0.get("version").and_then(Value::as_integer).unwrap_or(0)
    }

    pub fn command_id(self) -> Option<String> {
        Some(Json::default().text(self.0.get("lastEvent")?.get("commandId")?))
    }

    pub fn etag(self) -> String {
        etag(self.version(), self.command_id().as_deref())
    }

    /// The entity's own fields.
    pub fn state(self) -> RawDocumentBuf {
        let mut state = Writer::with_capacity(self.0.bytes.len());
        for field in self.0.fields().filter(|field| store_field(field.key).is_none()) {
            state.encoded(field.encoded);
        }
        state.finish()
    }
}

fn store_field(key: &[u8]) -> Option<&'static str> {
    STORE_FIELDS.into_iter().find(|name| name.as_bytes() == key)
}

/// A decision, free of the entity's types.
pub(super) struct Change {
    pub kind: CommandKind,
    state: RawDocumentBuf,
    /// Types and data; empty for "no change".
    pub events: Vec<(String, OwnedValue)>,
    remarks: Remarks,
}

pub(super) type Decide = Box<dyn Fn(Option<Stored<'_>>, &Context) -> Result<Change, CommandError> + Send + Sync>;

pub(super) type Rule<E> = fn(&E, &Context) -> bool;

/// Makes a command work on stored documents, keeping the fields that `E` does not know.
pub(super) fn on_documents<E: Entity>(command: Prepared<E>, rule: Rule<E>) -> Decide {
    Box::new(move |stored, context| {
        let defect = |error: Error| CommandError::Defect(error.to_string());
        let stored = stored.map(Stored::state);
        let entity = stored.as_deref().map(decode::<E>).transpose().map_err(defect)?;
        let known = entity.as_ref().map(encode).transpose()?;
        let check = |entity: &E| match rule(entity, context) {
            true => Ok(()),
            false => Err(CommandError::Forbidden("this caller may not act on this entity".into())),
        };
        entity.as_ref().map(check).transpose()?;
        let (entity, events) = (command.decide)(entity, context)?;
        if known.is_none() {
            check(&entity)?;
        }
        let changed = encode(&entity)?;
        if let Some(name) = Value::from(&changed).fields().find_map(|field| store_field(field.key)) {
            return Err(CommandError::Defect(format!(
                "the entity has a field {name}, which the store writes: rename or remove it"
            )));
        }
        let state = match stored.zip(known) {
            Some((stored, _)) if command.kind == CommandKind::Delete => stored,
            Some((stored, known)) if stored != known => {
                let merged = keep_unknown_fields(&stored, &known, &changed);
                // A field under a serde alias would now be there twice, and never be readable again.
                decode::<E>(&merged).map_err(defect)?;
                merged
            }
            _ => changed,
        };
        let list = events.list.iter().map(split_event).collect::<Result<_, _>>()?;
        Ok(Change { kind: command.kind, state, events: list, remarks: events.remarks })
    })
}

fn decode<T: DeserializeOwned>(state: &RawDocument) -> Result<T> {
    bson::deserialize_from_slice(state.as_bytes()).map_err(|error| {
        // Other messages quote the value.
        let message = error
            .message
            .clone()
            .filter(|message| message.starts_with("missing field") || message.starts_with("duplicate field"));
        let place = message.or(error.path.map(|path| format!("at {path}"))).unwrap_or_default();
        let cause = format!("a stored document does not fit {} ({place})", std::any::type_name::<T>());
        Error::stop(cause, "Give the field a serde default, or migrate the document")
    })
}

fn encode(value: &impl Serialize) -> Result<RawDocumentBuf, CommandError> {
    bson::serialize_to_raw_document_buf(value).map_err(|error| unstorable(&error))
}

fn unstorable(error: &bson::error::Error) -> CommandError {
    CommandError::Invalid(format!("the result cannot be stored as BSON: {error}"))
}

/// An enum variant's name and its fields.
fn split_event(event: &impl Serialize) -> Result<(String, OwnedValue), CommandError> {
    #[derive(Serialize)]
    struct Wrapper<T> {
        event: T,
    }
    let wrapper = encode(&Wrapper { event })?;
    let event = Value::from(&wrapper).get("event").unwrap_or(Value::NULL);
    let mut fields = event.fields();
    match (event.as_str(), fields.next(), fields.next()) {
        (Some(name), ..) => Ok((name.into(), RawDocumentBuf::new().into())),
        (_, Some(variant), None) if variant.key != b"type" => {
            Ok((String::from_utf8_lossy(variant.key).into(), variant.value.into()))
        }
        _ => Err(CommandError::Defect("events must be an enum without serde's tag, content or untagged".into())),
    }
}

impl Change {
    /// The document to store, with a fresh stamp.
    pub fn stamped(
        &self,
        id: Value<'_>,
        earlier: Option<Stored<'_>>,
        context: &Context,
        options: &Options,
    ) -> Result<RawDocumentBuf, CommandError> {
        let corrected =
            self.remarks.correction.as_ref().map(|(_, fields)| fields.as_ref().map_err(unstorable)).transpose()?;
        let mut document = Writer::with_capacity(self.state.as_bytes().len() + 512);
        document.value("_id", id).fields_of((&self.state).into());
        match earlier {
            Some(earlier) => _ = earlier.0.get("createdOn").map(|created_on| document.value("createdOn", created_on)),
            None => _ = document.date("createdOn", context.now.0),
        }
        document.int64("version", earlier.map_or(0, Stored::version) + 1).date("lastModifiedOn", context.now.0);
        match &context.actor {
            Some(actor) => document.text("lastModifiedBy", actor),
            None => document.value("lastModifiedBy", Value::NULL),
        };
        document.document("lastEvent", |last_event| {
            self.write_events(last_event);
            last_event
                .text("commandId", &context.command_id)
                .optional_text("correlationId", options.correlation_id.as_deref())
                .optional_text("traceparent", options.traceparent.as_deref())
                .optional_text("reason", self.remarks.reason.as_deref())
                .optional_text("corrects", self.remarks.correction.as_ref().map(|(command_id, _)| command_id.as_str()));
            corrected.inspect(|fields| _ = last_event.value("corrected", (*fields).into()));
            self.remarks.effective_on.inspect(|time| _ = last_event.date("effectiveOn", time.0));
            if self.kind == CommandKind::Delete {
                last_event.boolean("deletes", true);
            }
        });
        let document = document.finish();
        if document.as_bytes().len() > MAX_DOCUMENT_BYTES
            || Value::from(&document).depth() > MAX_DEPTH
            || self.events.len() > MAX_EVENTS
        {
            let limits = format!("{MAX_DOCUMENT_BYTES} bytes, {MAX_DEPTH} levels of nesting and {MAX_EVENTS} events");
            return Err(CommandError::Invalid(format!("the entity with its events would pass the limits of {limits}")));
        }
        Ok(document)
    }

    fn write_events(&self, last_event: &mut Writer) {
        let write = |out: &mut Writer, (name, data): &(String, OwnedValue)| {
            _ = out.text("type", name).value("data", data.value())
        };
        let Some((last, preceding)) = self.events.split_last() else { return };
        write(last_event, last);
        if !preceding.is_empty() {
            last_event.array("preceding", |array| {
                for (index, event) in preceding.iter().enumerate() {
                    array.document(index_key(index), |out| write(out, event));
                }
            });
        }
    }
}
