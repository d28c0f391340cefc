//! Nothing is lost, whatever fails, and operators are told the truth.

mod backup;
mod baseline;
mod broker;
mod collections;
mod diagnosis;
mod formats;
mod large;
mod oplog;
mod outages;
mod parked;
mod replicas;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use lastevent::Trail;
use lastevent::core::entry::Entry;
use lastevent::core::seal::{GENESIS, Seal};
use lastevent::stream::{Status, StreamStatus};
use lastevent_tests::{Running, World, eventually, stamped};
use mongodb::Collection;
use serde_json::Value;

const STREAMS: [&str; 2] = ["audit/customers", "publish/customers"];
const ORDERS: &str = "[[collection]]\nname = 'orders'\nentity = 'order'\npublish_fields = ['*']\n";

/// Inserts a document for each id, at version 1.
async fn register(collection: &Collection<Document>, ids: Range<i32>) {
    collection.insert_many(ids.map(|id| stamped(doc! { "_id": id, "n": 1 }, "Registered", 1))).await.unwrap();
}

/// Brings the matching documents to `version`, with a command.
async fn change(collection: &Collection<Document>, filter: Document, version: i64) {
    collection.update_many(filter, doc! { "$set": stamped(doc! { "n": version }, "Changed", version) }).await.unwrap();
}

/// Makes the trail of `customers` refuse entries that do not match, which holds the audit worker at a chosen place.
async fn accept_entries(world: &World<'_>, validator: Document) {
    world.database.run_command(doc! { "collMod": "customers_audit", "validator": validator }).await.unwrap();
}

async fn terminate(workers: impl IntoIterator<Item = Running>) {
    for worker in workers {
        assert!(worker.terminate().await.unwrap().success());
    }
}

/// Waits until a stream's status is as wanted.
async fn stream_when(world: &World<'_>, name: &str, what: &str, holds: impl Fn(&StreamStatus) -> bool) -> StreamStatus {
    eventually(&format!("{name} to be {what}"), async || {
        let streams = Status::read(&world.database).await.ok()?.streams;
        streams.into_iter().find(|stream| stream.stream == name && holds(stream))
    })
    .await
}

async fn stalled_by(world: &World<'_>, name: &str, cause: &str) -> StreamStatus {
    let names_it = |stream: &StreamStatus| stream.problem.as_ref().is_some_and(|problem| problem.contains(cause));
    stream_when(world, name, &format!("stalled by {cause:?}"), names_it).await
}

async fn both_stopped(world: &World<'_>) {
    for name in STREAMS {
        stream_when(world, name, "stopped", |stream| stream.stopped.is_some()).await;
    }
}

/// The exit code and the output of a command that reports findings.
async fn report(world: &World<'_>, command: &str) -> (i32, Value) {
    let finished = world.run(&[command, "--json"]).await;
    let report = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:#?}"));
    (finished.code.unwrap(), report)
}

/// The trail of `customers` once the audit worker has caught up, checked to be one chain without repeats.
async fn sound_trail(world: &World<'_>) -> Vec<Entry> {
    world.caught_up("audit").await;
    let trail = Trail::new(&world.database, world.config().collection("customers").unwrap());
    let (mut entries, mut ids, mut previous) = (Vec::new(), HashSet::new(), GENESIS);
    for stored in trail.scan(0, doc! {}).try_concat().await.unwrap() {
        let (entry, seal) = (trail.read(&stored).unwrap(), Seal::check(&stored).unwrap());
        assert_eq!((entry.position, seal.previous), (entries.len() as i64 + 1, previous));
        assert!(ids.insert(entry.event.id), "entry {} is a repeat", entry.position);
        previous = seal.hash;
        entries.push(entry);
    }
    entries
}

/// Each entry as `Type id`, with the cause for a gap, and `Gone` for an entity that a baseline did not find.
fn summary(trail: &[Entry]) -> Vec<String> {
    let json = lastevent::core::Json::default();
    let describe = |Entry { event, .. }: &Entry| match (&*event.event_type, json.text(event.entity_id.value())) {
        ("Gap", _) => format!("Gap {}", json.text(event.data.as_ref().unwrap().value().get("cause").unwrap())),
        ("Baseline", id) if event.state.is_none() => format!("Gone {id}"),
        (event_type, id) => format!("{event_type} {id}"),
    };
    trail.iter().map(describe).collect()
}

/// Each message in the form of [`summary`].
fn message_summary(events: &[Value]) -> Vec<String> {
    let describe = |event: &Value| {
        let event_type = event["type"].as_str().unwrap().split_once('.').unwrap().1;
        let detail = if event_type == "Gap" { &event["data"]["event"]["cause"] } else { &event["subject"] };
        format!("{event_type} {}", detail.as_str().unwrap())
    };
    events.iter().map(describe).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// Checks that each of the entities' messages came in order, from version 1 to `last`.
fn assert_versions(events: &[Value], entities: usize, last: i64) {
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        versions.entry(event["subject"].as_str()).or_default().push(event["data"]["version"].as_i64().unwrap());
    }
    assert_eq!(versions.len(), entities);
    versions.iter().for_each(|(id, seen)| assert_eq!(*seen, Vec::from_iter(1..=last), "entity {id:?}"));
}

/// Waits until a worker's metric with this name has a value as wanted.
async fn metric_when(worker: &Running, name: &str, holds: impl Fn(f64) -> bool) {
    eventually(&format!("a value of {name}"), async || {
        let (_, metrics) = worker.admin("/metrics").await?;
        let mut values = metrics.lines().filter(|line| line.starts_with(name));
        values.any(|line| line.rsplit(' ').next().unwrap().parse().is_ok_and(&holds)).then_some(())
    })
    .await;
}
