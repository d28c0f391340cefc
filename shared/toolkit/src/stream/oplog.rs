//! How much history the oplog keeps.

use bson::{RawDocumentBuf, rawdoc};
use lastevent_core::ClusterTime;
use lastevent_core::raw::Value;
use mongodb::Client;

use crate::mongo;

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
    /// `None` through `mongos`, and without the rights. It needs none to read entries, which hold everyone's data.
    pub async fn read(client: &Client, now: bson::DateTime) -> Option<Self> {
        let local = client.database("local");
        let stats = mongo::run(&local, rawdoc! { "collStats": "oplog.rs" }).await.ok()?;
        let bytes = |key| Value::from(&stats).get(key)?.as_integer().filter(|bytes| *bytes > 0);
        let filled = bytes("size")? as f64 / bytes("maxSize")? as f64;
        let (oldest, status) = oldest_and_status(client).await?;
        let retention_hours =
            status.get_document("oplogTruncation").and_then(|it| it.get_f64("oplogMinRetentionHours"));
        let span = now.saturating_duration_since(oldest.date()).as_secs_f64();
        // Past its size, the oplog is about to be cut, unless a minimum retention holds it.
        let window = (span / filled).max(retention_hours.unwrap_or_default() * 3600.0);
        Some(Self { oldest, window_seconds: window as i64, is_full: filled >= FULL })
    }

    /// The time of its first entry, where [`read`](Self::read) can tell.
    pub async fn oldest(client: &Client) -> Option<ClusterTime> {
        Some(oldest_and_status(client).await?.0)
    }
}

async fn oldest_and_status(client: &Client) -> Option<(ClusterTime, RawDocumentBuf)> {
    let sections = rawdoc! { "serverStatus": 1, "oplog": 1, "metrics": 0, "wiredTiger": 0 };
    let status = mongo::run(&client.database("admin"), sections).await.ok()?;
    Some((ClusterTime::from_value(Value::from(&status).get("oplog")?.get("earliestOptime")?)?, status))
}
