//! A collection's audit trail: reading entries whole, and appending to the chain.

mod ids;
mod scan;

use std::ops::RangeInclusive;

use bson::{Document, RawDocumentBuf, doc};
use lastevent_core::Event;
use lastevent_core::entry::{self, Entry, Unreadable};
use lastevent_core::raw::{Value, Writer};
use lastevent_core::seal::{GENESIS, Hash, Seal};
use mongodb::Database;

pub use self::ids::{ambiguous_id, exact_id, id_readings};
use crate::config::Collection;
use crate::error::{Error, Result};
use crate::mongo::{self, Raw};

/// The name of the worker that writes trails, in leases and checkpoints.
pub const AUDIT_WORKER: &str = "audit";

const OVERFLOW_CHUNK_BYTES: usize = 8 << 20;

/// The last entry of a trail; position 0 if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tip {
    pub position: i64,
    pub hash: Hash,
}

impl Tip {
    pub fn at(last: Option<&Entry>) -> Self {
        last.map_or(Self { position: 0, hash: GENESIS }, |last| Self { position: last.position, hash: last.seal.hash })
    }
}

/// One collection's trail. Every read sees only what a majority holds, so nothing read rolls back.
#[derive(Clone, Debug)]
pub struct Trail {
    database: Database,
    name: String,
}

impl Trail {
    pub fn new(database: &Database, collection: &Collection) -> Self {
        Self { database: database.clone(), name: collection.trail.clone() }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// The entries as stored, for the driver's own queries and updates.
    pub fn entries(&self) -> mongodb::Collection<RawDocumentBuf> {
        mongo::durable(&self.database, &self.name)
    }

    /// The values of entries too large or too deep for one document: `{ _id, entityId, position, data }`.
    pub fn overflow(&self) -> mongodb::Collection<RawDocumentBuf> {
        mongo::durable(&self.database, &self.overflow_name())
    }

    /// Searches sort by `recordedOn` and position, so that each filter can also take a time range.
    pub fn indexes() -> Vec<Document> {
        let by = |field: &str| doc! { "name": field, "key": { field: 1, "recordedOn": 1, "_id": 1 } };
        let only = |mut index: Document, filter: Document| {
            index.insert("partialFilterExpression", filter);
            index
        };
        vec![
            doc! { "name": "entityId", "key": { "entityId": 1, "_id": 1, "recordedOn": 1, "version": 1 } },
            doc! { "name": "recordedOn", "key": { "recordedOn": 1, "_id": 1 } },
            by("actor"),
            by("type"),
            by("paths"),
            // Most entries are updates, which the index on time finds just as well.
            only(by("operation"), doc! { "operation": { "$lt": "update" } }),
            only(doc! { "name": "corrects", "key": { "corrects": 1 } }, doc! { "corrects": { "$exists": true } }),
        ]
    }

    /// Creates the trail and its indexes where they are missing.
    pub async fn prepare(&self) -> Result<()> {
        mongo::ensure_indexes(&self.database, &self.name, Self::indexes()).await?;
        mongo::ensure_indexes(
            &self.database,
            &self.overflow_name(),
            ["entityId", "position"].map(|field| doc! { "name": field, "key": { field: 1 } }).into(),
        )
        .await
    }

    pub async fn tip(&self) -> Result<Tip> {
        Ok(Tip::at(self.last().await?.as_ref()))
    }

    /// The last entry, without its values.
    pub async fn last(&self) -> Result<Option<Entry>> {
        let last = self.find(1, doc! { "sort": { "_id": -1 }, "projection": Self::without_values() }).await?;
        last.first().map(|stored| self.read(stored)).transpose()
    }

    /// A projection that leaves out everything that erasure removes.
    pub fn without_values() -> Document {
        entry::VALUE_FIELDS.iter().chain(&["overflow"]).map(|field| (field.to_string(), 0.into())).collect()
    }

    /// Up to `limit` whole entries; `options` are those of the `find` command, such as `filter`.
    ///
    /// A page ends early at about 16 MB, so only an empty page means that there is no more.
    pub async fn find(&self, limit: usize, options: Document) -> Result<Vec<Raw>> {
        let options = RawDocumentBuf::try_from(&options)?;
        self.find_raw(limit, &options).await
    }

    /// [`find`](Self::find), with options that may hold any entity id as it is stored.
    pub async fn find_raw(&self, limit: usize, options: &bson::RawDocument) -> Result<Vec<Raw>> {
        let mut page = mongo::find_page(&self.database, &self.name, limit, |find| {
            read_at_majority(find.fields_of(options.into()))
        })
        .await?;
        let mut overflow_bytes = 0;
        for index in 0..page.len() {
            if entry::has_overflow(&page[index]) {
                page[index] = self.with_overflow(&page[index]).await?.into();
                overflow_bytes += page[index].as_bytes().len();
                if overflow_bytes > mongo::COMMAND_BYTES {
                    page.truncate(index + 1);
                    break;
                }
            }
        }
        Ok(page)
    }

    /// Decodes an entry that a read returned.
    pub fn read(&self, stored: &bson::RawDocument) -> Result<Entry> {
        Entry::read(stored).map_err(|problem| {
            let position = Value::from(stored).get("_id").and_then(Value::as_integer).unwrap_or_default();
            let entry = format!("entry {position} of {}", self.name);
            match problem {
                Unreadable::NewerFormat(format) => Error::newer_format(entry, format),
                Unreadable::Malformed => Error::stop(
                    format!("{entry} cannot be read: {problem}"),
                    "Run `lastevent verify`, and restore the trail from a backup",
                ),
            }
        })
    }

    /// Seals the events and appends them after `tip`. The position is the fence: if another writer
    /// got there first, this fails with a duplicate key.
    ///
    /// After any error some of the events may be stored. Read the trail from `tip` before going on.
    pub async fn append(&self, mut tip: Tip, events: &[&Event]) -> Result<Tip> {
        for portion in Event::portions(events) {
            tip = self.append_at_once(tip, portion).await?;
        }
        Ok(tip)
    }

    async fn append_at_once(&self, mut tip: Tip, events: &[&Event]) -> Result<Tip> {
        let (mut entries, mut chunks) = (Vec::new(), Vec::new());
        for event in events {
            let sealed = entry::seal(event, tip.position + 1, tip.hash, rand::random());
            tip = Tip { position: tip.position + 1, hash: sealed.seal.hash };
            for (index, data) in sealed.overflow.unwrap_or_default().chunks(OVERFLOW_CHUNK_BYTES).enumerate() {
                let mut chunk = Writer::with_capacity(data.len() + 256);
                chunk
                    .text("_id", chunk_id(&sealed.seal, index))
                    .value("entityId", event.entity_id.value())
                    .int64("position", tip.position)
                    .binary("data", data);
                chunks.push(chunk.finish());
            }
            entries.push(sealed.document);
        }
        // First, so that no reader ever finds an entry without its values.
        mongo::insert_in_order(&self.database, &self.overflow_name(), &chunks).await?;
        mongo::insert_in_order(&self.database, &self.name, &entries).await?;
        Ok(tip)
    }

    /// Missing chunks leave the entry without values, which its seal then reports.
    async fn with_overflow(&self, stored: &Raw) -> Result<RawDocumentBuf> {
        let (mut overflow, seal) = (Vec::new(), Seal::of(stored));
        for id in seal.iter().flat_map(|seal| (0..).map(|index| chunk_id(seal, index))) {
            let by_id =
                |find: &mut Writer| read_at_majority(find.document("filter", |filter| _ = filter.text("_id", &id)));
            let chunk = mongo::find_page(&self.database, &self.overflow_name(), 1, by_id).await?;
            let Some((_, data)) = chunk.first().and_then(|chunk| chunk.value().get("data")?.as_binary()) else { break };
            overflow.extend_from_slice(data);
        }
        Ok(entry::with_overflow(stored, &overflow))
    }

    /// Deletes the overflow stored for the positions, except that of the `kept` entries. It includes
    /// what an append left when it failed before its entry was stored.
    pub async fn drop_overflow(&self, positions: RangeInclusive<i64>, kept: &[Seal]) -> Result<()> {
        let mut filter = doc! { "position": { "$gte": positions.start(), "$lte": positions.end() } };
        if !kept.is_empty() {
            let chunks = |seal| doc! { "_id": { "$gte": chunk_id(seal, 0), "$lte": chunk_id(seal, 999) } };
            filter.insert("$nor", kept.iter().map(chunks).collect::<Vec<_>>());
        }
        mongo::watched(self.overflow().delete_many(filter)).await.map(drop)
    }

    fn overflow_name(&self) -> String {
        format!("{}_overflow", self.name)
    }
}

/// The `_id` of an overflow chunk: the entry's `seal.values` in hex, a dot and the chunk's number.
fn chunk_id(seal: &Seal, index: usize) -> String {
    format!("{}.{index}", const_hex::encode(seal.values))
}

fn read_at_majority(find: &mut Writer) {
    find.document("readConcern", |concern| _ = concern.text("level", "majority"));
}
