//! How much history the oplog keeps.

use bson::{RawDocumentBuf, rawdoc};
use lastevent_core::ClusterTime;
use lastevent_core::raw::Value;
use mongodb::{Client, Database};

use crate::mongo;

const OPLOG: &str = "oplog.rs";

/// The server removes old entries a tenth of the oplog at a time, at most.
const FULL: f64 = 0.9;

pub(super) struct Oplog {
    pub oldest: ClusterTime,
    /// How long an entry lasts at the rate of writing so far.
    pub window_seconds: i64,
    /// Until it is full, nothing has been removed and the window is an estimate.
    pub is_full: bool,
}

impl Oplog {
    /// `None` through `mongos`, and without the right to read the `local` database.
    pub async fn read(client: &Client, now: bson::DateTime) -> Option<Self> {
        let local = client.database("local");
        let stats = mongo::run(&local, rawdoc! { "collStats": OPLOG }).await.ok()?;
        let bytes = |key| Value::from(&stats).get(key)?.as_integer().filter(|bytes| *bytes > 0);
        let filled = bytes("size")? as f64 / bytes("maxSize")? as f64;
        let oldest = oldest_time(&local).await?;
        let span = now.saturating_duration_since(oldest.date()).as_secs_f64();
        // Past its size, the oplog is about to be cut, unless a minimum retention holds it.
        let window = (span / filled).max(retention_seconds(&local).await.unwrap_or_default());
        Some(Self { oldest, window_seconds: window as i64, is_full: filled >= FULL })
    }
}

async fn oldest_time(local: &Database) -> Option<ClusterTime> {
    let options: RawDocumentBuf = rawdoc! { "sort": { "$natural": 1 }, "projection": { "ts": 1 } };
    let first = mongo::find_page(local, OPLOG, 1, |find| _ = find.fields_of((&options).into())).await.ok()?;
    ClusterTime::from_value(first.first()?.value().get("ts")?)
}

async fn retention_seconds(local: &Database) -> Option<f64> {
    let status = mongo::run(local, rawdoc! { "serverStatus": 1, "metrics": 0, "wiredTiger": 0 }).await.ok()?;
    Some(status.get_document("oplogTruncation").ok()?.get_f64("oplogMinRetentionHours").ok()? * 3600.0)
}
