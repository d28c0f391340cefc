//! An event as an entry in the audit trail.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use bson::{RawDocument, RawDocumentBuf};
use memchr::memmem::Finder;

use crate::changes::Changes;
use crate::event::{Event, Operation};
use crate::paths::ancestors;
use crate::raw::{OwnedValue, Value, Writer, index_key};
use crate::seal::{GENESIS, Hash, Salt, Seal, hash_all};
use crate::sequence::Sequence;

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: i32 = 1;

/// The fields that erasure removes. `paths` is among them, since a key can be personal data.
pub const VALUE_FIELDS: [&str; 6] = ["paths", "reason", "event", "corrected", "changes", "state"];

/// Values past these limits go to the overflow collection. They leave room for the other fields
/// under BSON's 16 MB, and keep an entry within the 100 levels that MongoDB documents.
const MAX_INLINE_BYTES: usize = 15 << 20;
const MAX_INLINE_DEPTH: usize = 96;

/// Past these limits `paths` names only a change's ancestor, which a search also matches.
const MAX_PATHS: usize = 200;
const MAX_PATH_BYTES: usize = 512;

/// An entry, ready to be stored.
pub struct Sealed {
    pub document: RawDocumentBuf,
    pub seal: Seal,
    /// The value fields that did not fit, to be stored first under `seal.values`.
    pub overflow: Option<Vec<u8>>,
}

/// Seals `event` as the entry at `position`. The salt must be random.
pub fn seal(event: &Event, position: i64, previous: Hash, salt: Salt) -> Sealed {
    let mut paths = Writer::new();
    write_paths(&mut paths, &event.changes);
    let mut values = Writer::with_capacity(event.size());
    values.optional_text("reason", event.reason.as_deref());
    let parts = [
        ("event", event.data.as_ref().map(OwnedValue::value)),
        ("corrected", event.corrected.as_ref().map(OwnedValue::value)),
        ("changes", Some(event.changes.as_array())),
        ("state", event.state.as_deref().map(Value::from)),
    ];
    let mut is_too_deep = false;
    for (key, value) in parts {
        if let Some(value) = value {
            values.value(key, value);
            is_too_deep |= value.depth() > MAX_INLINE_DEPTH;
        }
    }
    let overflows = is_too_deep || values.written().len() + event.entity_id.value().bytes.len() > MAX_INLINE_BYTES;

    let mut entry = Writer::with_capacity(if overflows { 1024 } else { 1024 + values.written().len() });
    write_header(&mut entry, event, position);
    if overflows {
        entry.boolean("overflow", true);
    }
    let seal = Seal::new(previous, salt, entry.written(), hash_all(&[&salt, paths.written(), values.written()]));
    entry.encoded(paths.written());
    if !overflows {
        entry.encoded(values.written());
    }
    seal.write(&mut entry);
    Sealed { document: entry.finish(), seal, overflow: overflows.then(|| values.written().to_vec()) }
}

/// The event as a whole entry that belongs to no trail. The same event always gives the same bytes.
pub fn unchained(event: &Event) -> RawDocumentBuf {
    let sealed = seal(event, 0, GENESIS, Salt::default());
    with_overflow(&sealed.document, &sealed.overflow.unwrap_or_default())
}

fn write_header(entry: &mut Writer, event: &Event, position: i64) {
    entry
        .int64("_id", position)
        .int32("format", FORMAT)
        .text("eventId", event.id.hyphenated().encode_lower(&mut [0; 36]))
        .text("sequence", event.sequence.text())
        .value("entityId", event.entity_id.value());
    event.version.inspect(|version| _ = entry.int64("version", *version));
    entry.text("operation", event.operation.as_str()).text("type", &event.event_type);
    match &event.actor {
        Some(actor) => entry.text("actor", actor),
        None => entry.value("actor", Value::NULL),
    };
    entry
        .optional_text("commandId", event.command_id.as_deref())
        .optional_text("correlationId", event.correlation_id.as_deref())
        .optional_text("traceparent", event.traceparent.as_deref())
        .date("recordedOn", event.recorded_on)
        .date("effectiveOn", event.effective_on)
        .optional_text("corrects", event.corrects.as_deref());
}

/// Each changed path, and each of its ancestors with a trailing `/` for "something below".
/// Equality on these lets an index find a path however much was replaced around it.
fn write_paths(entry: &mut Writer, changes: &Changes) {
    let with_depth = |depth: usize| {
        let mut paths = BTreeSet::new();
        for change in changes.iter() {
            let lineage = ancestors(change.path).chain([change.path]).take(depth);
            let path = lineage.take_while(|path| path.len() <= MAX_PATH_BYTES).last().unwrap_or("");
            paths.extend(ancestors(path).map(|ancestor| &path[..=ancestor.len()]).chain([path]));
            if paths.len() > MAX_PATHS {
                return None;
            }
        }
        Some(paths)
    };
    let paths = with_depth(usize::MAX).or_else(|| with_depth(1)).unwrap_or_else(|| BTreeSet::from([""]));
    if !paths.is_empty() {
        entry.array("paths", |array| {
            for (index, path) in paths.iter().enumerate() {
                array.text(index_key(index), path);
            }
        });
    }
}

/// The values of `paths` under which an entry that changed `pointer` is filed.
///
/// An entry filed under an ancestor may not have touched `pointer` itself: its `changes` tell.
pub fn path_keys(pointer: &str) -> Vec<String> {
    let above = [""].into_iter().chain(ancestors(pointer));
    above.chain([pointer]).map(String::from).chain([format!("{pointer}/")]).collect()
}

/// Whether a stored entry's values are in the overflow collection.
pub fn has_overflow(stored: &RawDocument) -> bool {
    // Every read asks this of every entry, and a search of the bytes is far quicker than a walk of the fields.
    static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(b"overflow\0"));
    KEY.find(stored.as_bytes()).is_some()
        && Value::from(stored).get("overflow").is_some()
        && Seal::of(stored).is_some_and(|seal| seal.salt.is_some())
}

/// The whole entry: the stored one with its overflow put back.
pub fn with_overflow(stored: &RawDocument, overflow: &[u8]) -> RawDocumentBuf {
    let mut whole = Writer::with_capacity(stored.as_bytes().len() + overflow.len());
    whole.fields_of(stored.into()).encoded(overflow);
    whole.finish()
}

/// Why a document in the trail cannot be read as an entry.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format {0}, and this version reads up to format {FORMAT}")]
    NewerFormat(i64),
    #[error("a field that every entry has is missing or malformed")]
    Malformed,
}

/// An entry as read from the trail.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub position: i64,
    pub event: Event,
    pub seal: Seal,
}

impl Entry {
    /// Reads an entry without checking its seal. Value fields that are absent read as empty.
    pub fn read(document: &RawDocument) -> Result<Self, Unreadable> {
        match Value::from(document).get("format").and_then(Value::as_integer) {
            Some(format) if format > FORMAT.into() => Err(Unreadable::NewerFormat(format)),
            _ => Self::read_fields(document).ok_or(Unreadable::Malformed),
        }
    }

    /// Whether erasure has removed the values.
    pub fn is_erased(&self) -> bool {
        self.seal.salt.is_none()
    }

    fn read_fields(document: &RawDocument) -> Option<Self> {
        let mut fields = Vec::with_capacity(24);
        fields.extend(Value::from(document).fields());
        let get = |key: &str| fields.iter().find(|field| field.key == key.as_bytes()).map(|field| field.value);
        let text = |key| get(key)?.as_str();
        let owned_text = |key| text(key).map(String::from);
        let event = Event {
            id: text("eventId")?.parse().ok()?,
            sequence: Sequence::parse(text("sequence")?)?,
            entity_id: get("entityId")?.into(),
            operation: Operation::parse(text("operation")?)?,
            event_type: owned_text("type")?,
            version: get("version").and_then(Value::as_integer),
            actor: owned_text("actor"),
            command_id: owned_text("commandId"),
            correlation_id: owned_text("correlationId"),
            traceparent: owned_text("traceparent"),
            recorded_on: get("recordedOn")?.as_date()?,
            effective_on: get("effectiveOn")?.as_date()?,
            corrects: owned_text("corrects"),
            reason: owned_text("reason"),
            data: get("event").map(OwnedValue::from),
            corrected: get("corrected").map(OwnedValue::from),
            changes: get("changes").map_or_default(Changes::from_array),
            state: get("state").and_then(Value::as_document).map(|state| Arc::new(state.to_owned())),
        };
        Some(Self { position: get("_id")?.as_integer()?, event, seal: Seal::read(get("seal")?)? })
    }
}
