//! Reads what a run left in MongoDB and RabbitMQ.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use bson::{Bson, DateTime, Document, doc};
use futures_util::TryStreamExt;
use mongodb::Database;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Effects, Ledger};
use crate::Queue;

/// After this long without progress, what is still missing counts as lost.
const STANDSTILL: Duration = Duration::from_secs(90);

/// How long the queue must stay empty once everything expected has come.
const QUIET: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const STAMP: [&str; 4] = ["lastEvent", "version", "lastModifiedOn", "lastModifiedBy"];

#[derive(Clone)]
pub struct Evidence {
    /// With their positions, in that order.
    pub trail: Vec<(i64, Record)>,
    /// In order of arrival, with repeats.
    pub messages: Vec<Record>,
    /// The documents without their stamps, by id.
    pub live: BTreeMap<String, Value>,
    /// Set if the run had the projection and the consumer.
    pub effects: Option<Effects>,
}

/// What an entry and a message both say. Values stay JSON text, which takes a tenth of the memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub id: String,
    pub sequence: String,
    pub event_type: String,
    pub entity: String,
    pub operation: String,
    pub version: Option<i64>,
    pub actor: Option<String>,
    pub command_id: Option<String>,
    pub correlation_id: Option<String>,
    pub changes: String,
    pub state: String,
}

impl Evidence {
    /// Waits for the workers to deal with the ledger's last command, or to stand still.
    pub async fn gather(database: &Database, queue: &mut Queue, ledger: &Ledger) -> Result<Self> {
        let last = ledger.commands.last().context("no command was sent")?;
        let entries = database.collection::<Document>("customers_audit");
        settle(async || {
            let is_complete = entries.find_one(doc! { "entityId": &last.entity }).await?.is_some();
            Ok((!is_complete).then_some(entries.estimated_document_count().await?))
        })
        .await;
        let trail = read_all(database, "customers_audit", Record::of_entry).await?;
        let live = read_all(database, "customers", |mut document| {
            document.as_object_mut().expect("a document").retain(|key, _| !STAMP.contains(&key.as_str()));
            (text(&document["_id"]), document)
        });
        let live = live.await?.into_iter().collect();

        let mut awaited: HashSet<_> = changes(&trail).map(|(_, entry)| entry.id.as_str()).collect();
        let mut messages = Vec::new();
        while let Ok(message) = timeout(if awaited.is_empty() { QUIET } else { STANDSTILL }, queue.next()).await {
            let message = Record::of_message(&message);
            awaited.remove(message.id.as_str());
            messages.push(message);
        }
        Ok(Self { trail, messages, live, effects: None })
    }

    /// Adds what the projection and the consumer have made of the events.
    pub async fn with_effects(self, database: &Database) -> Result<Self> {
        Ok(Self { effects: Some(Effects::gather(database, &self).await?), ..self })
    }
}

/// The entries that are not baselines, which the audit worker makes for itself.
pub(super) fn changes(trail: &[(i64, Record)]) -> impl Iterator<Item = &(i64, Record)> {
    trail.iter().filter(|(_, entry)| entry.operation != "baseline")
}

/// Polls until `progress` gives `None` for "done", or the same figure for too long.
pub(super) async fn settle(mut progress: impl AsyncFnMut() -> Result<Option<u64>>) {
    let (mut last, mut moved_at) = (0, Instant::now());
    while moved_at.elapsed() < STANDSTILL {
        match progress().await {
            Ok(None) => return,
            Ok(Some(figure)) if figure != last => (last, moved_at) = (figure, Instant::now()),
            _ => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

pub(super) async fn read_all<T>(database: &Database, name: &str, convert: impl Fn(Value) -> T) -> Result<Vec<T>> {
    let documents = database.collection::<Document>(name).find(doc! {}).sort(doc! { "_id": 1 }).await?;
    Ok(documents.map_ok(|document| convert(plain_json(document.into()))).try_collect().await?)
}

impl Record {
    fn of_entry(entry: Value) -> (i64, Self) {
        let record = Self::new(text(&entry["eventId"]), text(&entry["sequence"]), text(&entry["type"]), &entry);
        (entry["_id"].as_i64().unwrap_or_default(), record)
    }

    fn of_message(message: &Value) -> Self {
        let event_type = text(&message["type"]).replacen("customer.", "", 1);
        Self::new(text(&message["id"]), text(&message["sequence"]), event_type, &message["data"])
    }

    fn new(id: String, sequence: String, event_type: String, fields: &Value) -> Self {
        let optional = |key: &str| fields[key].as_str().map(String::from);
        Self {
            id,
            sequence,
            event_type,
            entity: text(&fields["entityId"]),
            operation: text(&fields["operation"]),
            version: fields["version"].as_i64(),
            actor: optional("actor"),
            command_id: optional("commandId"),
            correlation_id: optional("correlationId"),
            changes: fields["changes"].to_string(),
            state: fields["state"].to_string(),
        }
    }

    pub fn state(&self) -> Value {
        serde_json::from_str(&self.state).unwrap_or_default()
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// The documented JSON form of the types that a customer has.
fn plain_json(value: Bson) -> Value {
    match value {
        Bson::Document(fields) => fields.into_iter().map(|(key, value)| (key, plain_json(value))).collect(),
        Bson::Array(items) => items.into_iter().map(plain_json).collect(),
        Bson::Decimal128(number) => number.to_string().into(),
        Bson::DateTime(date) => {
            let millis = date.timestamp_millis();
            let second = DateTime::from_millis(millis - millis % 1000).try_to_rfc3339_string().unwrap_or_default();
            format!("{}.{:03}Z", second.trim_end_matches('Z'), millis % 1000).into()
        }
        Bson::Binary(_) => Value::Null,
        other => other.into_relaxed_extjson(),
    }
}
