//! Events that no queue took, kept in MongoDB until they are retried or discarded.
//!
//! The event is kept and not its message, so that a retry obeys the config of its own day.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use lastevent::bson::{self, DateTime, Document, RawDocumentBuf, doc};
use lastevent::core::cloudevent::{self, Detail};
use lastevent::core::entry::{self, Entry};
use lastevent::core::raw::{Value, Writer};
use lastevent::mongo::{self, PARKED, Raw, watched};
use lastevent::mongodb::{Collection, Database};
use lastevent::{Config, Error, Event, Result, config};
use serde::{Deserialize, Serialize};

use crate::Destination;
use crate::message::Message;

pub const DROPPED: &str = "lastevent_dropped";

/// The `redelivery` attribute of a retried message.
const MARK: &str = "parked";

/// An event can be larger than a document, so it is stored in parts.
const PART_BYTES: usize = 8 << 20;
const RETRY_PAGE: usize = 1000;
const EXPORT_INTERVAL: Duration = Duration::from_secs(10);

/// A parked event, without its values.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parked {
    pub id: String,
    pub collection: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub subject: String,
    pub parked_on: lastevent::Time,
    pub reason: String,
}

/// How many events of one type found no queue.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Unsubscribed {
    pub collection: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub parked: i64,
    pub dropped: i64,
}

/// The parked events of a database. Filters may use `collection`, `type`, `eventId` and `entityId`.
#[derive(Clone)]
pub struct Parking {
    database: Database,
    parts: Collection<Document>,
}

impl Parking {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), parts: mongo::durable(database, PARKED) }
    }

    /// The oldest `limit` matching events.
    pub async fn list(&self, filter: Document, limit: usize) -> Result<Vec<Parked>> {
        let found = self.find(first_parts(filter), limit, doc! { "body": 0 }).await?;
        let text =
            |part: &Raw, key| lastevent::core::Json::default().text(part.value().get(key).unwrap_or(Value::NULL));
        let parked = found.iter().map(|part| Parked {
            id: text(part, "eventId"),
            collection: text(part, "collection"),
            event_type: text(part, "type"),
            subject: text(part, "entityId"),
            parked_on: lastevent::Time(part.value().get("parkedOn").and_then(Value::as_date).unwrap_or(DateTime::MIN)),
            reason: text(part, "reason"),
        });
        Ok(parked.collect())
    }

    /// The types that nobody subscribes to, with how many of each are parked and were dropped.
    pub async fn unsubscribed(&self) -> Result<Vec<Unsubscribed>> {
        let pipeline = [
            doc! { "$match": first_parts(doc! {}) },
            doc! { "$project": { "collection": 1, "type": 1, "parked": { "$literal": 1 } } },
            doc! { "$unionWith": DROPPED },
            doc! { "$group": { "_id": { "collection": "$collection", "type": "$type" }, "parked": { "$sum": "$parked" }, "dropped": { "$sum": "$dropped" } } },
            doc! { "$set": { "collection": "$_id.collection", "type": "$_id.type" } },
            doc! { "$sort": { "_id": 1 } },
        ];
        watched(async { self.parts.aggregate(pipeline).with_type().await?.try_collect().await }).await
    }

    /// Sends the matching events again, oldest first, marked as redeliveries.
    ///
    /// Returns how many a queue took, and how many stay parked.
    pub async fn retry(&self, filter: Document, config: &Config, mut to: Destination) -> Result<(usize, usize)> {
        let (mut after, mut counts) = (String::new(), (0, 0));
        loop {
            let later = doc! { "$and": [first_parts(filter.clone()), { "_id": { "$gt": &after } }] };
            let page = self.find(later, RETRY_PAGE, doc! {}).await?;
            let Some(last) = page.last() else { return Ok(counts) };
            let (mut messages, mut sent) = (Vec::new(), BTreeMap::new());
            for first_part in &page {
                // Another publisher, with a config of its own, may share the database.
                let Ok(collection) = config.collection(first_part.get_str("collection")?) else { continue };
                let event = self.event(first_part).await?;
                if let Some(message) = Message::redelivered(event, collection, Detail::Whole, MARK, to.max_bytes())? {
                    sent.insert(message.id, part_ids(first_part));
                    messages.push(message);
                }
            }
            let Some(undelivered) = to.send(messages).await? else { continue };
            undelivered.iter().for_each(|message| _ = sent.remove(&message.id));
            (after, counts) =
                (last.get_str("_id")?.into(), (counts.0 + sent.len(), counts.1 + page.len() - sent.len()));
            let parts = Vec::from_iter(sent.into_values().flatten());
            watched(self.parts.delete_many(doc! { "_id": { "$in": parts } })).await?;
        }
    }

    /// Deletes the matching events, and counts them.
    pub async fn discard(&self, filter: Document) -> Result<u64> {
        let events = self.parts.delete_many(first_parts(filter.clone())).await?.deleted_count;
        self.parts.delete_many(filter).await?;
        Ok(events)
    }

    /// Keeps `lastevent_parked_events` current for these collections.
    pub(crate) async fn export(&self, collections: &[&str]) -> ! {
        loop {
            let started = Instant::now();
            if let Ok(types) = self.unsubscribed().await {
                for collection in collections {
                    let parked = types.iter().filter(|kind| kind.collection == *collection).map(|kind| kind.parked);
                    metrics::gauge!("lastevent_parked_events", "collection" => collection.to_string())
                        .set(parked.sum::<i64>() as f64);
                }
            }
            // Counting reads every parked event, so a large lot is counted less often.
            tokio::time::sleep((started.elapsed() * 20).clamp(EXPORT_INTERVAL, EXPORT_INTERVAL * 12)).await;
        }
    }

    /// Parking the same event again changes nothing.
    pub(crate) async fn park(
        &self,
        collection: &config::Collection,
        events: impl Iterator<Item = &Event>,
        reason: &Error,
    ) -> Result<()> {
        let (mut parts, reason) = (BTreeMap::new(), reason.to_string());
        for event in events {
            let bytes = entry::unchained(event).into_bytes();
            let count = bytes.len().div_ceil(PART_BYTES);
            for (index, body) in bytes.chunks(PART_BYTES).enumerate() {
                // The sequence comes first, so that retries go out in order.
                let id = format!("{}/{}/{index}", event.sequence, event.id);
                let mut part = Writer::with_capacity(body.len() + 512);
                part.text("_id", &id).text("eventId", event.id.to_string()).text("collection", &collection.name);
                part.text("type", cloudevent::qualified_type(event, &collection.rules));
                part.value("entityId", event.entity_id.value()).text("operation", event.operation.as_str());
                part.date("parkedOn", DateTime::now()).text("reason", &reason);
                part.int32("part", index as i32).int32("parts", count as i32).binary("body", body);
                parts.insert(id, part.finish());
            }
        }
        let stored = doc! { "_id": { "$in": parts.keys().collect::<Vec<_>>() } };
        for part in self.find(stored, parts.len().max(1), doc! { "_id": 1 }).await? {
            parts.remove(part.get_str("_id")?);
        }
        mongo::insert_in_order(&self.database, PARKED, &parts.into_values().collect::<Vec<_>>()).await
    }

    pub(crate) async fn count_dropped(&self, collection: &str, messages: &[Message]) -> Result<()> {
        let mut counts = BTreeMap::<_, i64>::new();
        messages.iter().for_each(|message| *counts.entry(&message.event_type).or_default() += 1);
        for (event_type, count) in counts {
            let id = doc! { "_id": { "collection": collection, "type": event_type } };
            let update =
                doc! { "$inc": { "dropped": count }, "$set": { "collection": collection, "type": event_type } };
            watched(mongo::durable::<Document>(&self.database, DROPPED).update_one(id, update).upsert(true)).await?;
        }
        Ok(())
    }

    async fn event(&self, first_part: &Raw) -> Result<Event> {
        let body_of =
            |part: &Raw| part.value().get("body").and_then(Value::as_binary).map_or_default(|(_, body)| body.to_vec());
        let mut body = body_of(first_part);
        for id in part_ids(first_part).into_iter().skip(1) {
            let part = self.find(doc! { "_id": &id }, 1, doc! {}).await?.pop();
            body.extend(body_of(
                &part.ok_or_else(|| Error::stop(format!("the parked part {id} is missing"), "Discard that event"))?,
            ));
        }
        let unreadable = |problem| {
            let id = first_part.get_str("eventId").unwrap_or_default();
            Error::stop(format!("the parked event {id} cannot be read: {problem}"), "Use a newer binary, or discard it")
        };
        Ok(Entry::read(&RawDocumentBuf::from_bytes(body)?).map_err(unreadable)?.event)
    }

    async fn find(&self, filter: Document, limit: usize, projection: Document) -> Result<Vec<Raw>> {
        let options = RawDocumentBuf::try_from(
            &bson::doc! { "filter": filter, "projection": projection, "sort": { "_id": 1 }, "readConcern": { "level": "majority" } },
        )?;
        mongo::find_page(&self.database, PARKED, limit, |find| _ = find.fields_of((&options).into())).await
    }
}

fn first_parts(mut filter: Document) -> Document {
    filter.insert("part", 0);
    filter
}

fn part_ids(first_part: &Raw) -> Vec<String> {
    let stem = first_part.get_str("_id").unwrap_or_default().trim_end_matches('0');
    (0..first_part.get_i32("parts").unwrap_or(1)).map(|index| format!("{stem}{index}")).collect()
}
