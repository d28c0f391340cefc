//! Every stream of a database as anyone can see it, whether or not its worker runs.

use std::collections::BTreeSet;
use std::time::Duration;

use bson::{DateTime, doc, rawdoc};
use lastevent_core::{ClusterTime, Gap};
use metrics::gauge;
use mongodb::Database;
use serde::Serialize;

use super::checkpoint::{Checkpoint, Checkpoints};
use super::lease::{Lease, Leases};
use super::oplog::Oplog;
use crate::error::{Error, Result};
use crate::mongo;

/// A shorter window leaves too little time to notice an outage and to mend it.
const MIN_WINDOW_SECONDS: i64 = 6 * 3600;
const EXPORT_INTERVAL: Duration = Duration::from_secs(10);

/// Who owns each stream, how far behind it is, and how long it could stay so.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    pub streams: Vec<StreamStatus>,
    /// How long the oplog keeps a change. Unknown through `mongos`, or without the right to read it.
    pub oplog_window_seconds: Option<i64>,
    /// What puts history at risk, each with its remedy. A stream's own `problem` is not repeated.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StreamStatus {
    pub stream: String,
    pub worker: String,
    pub collection: String,
    pub owner: Option<String>,
    /// The age of its checkpoint's position, which is a few seconds even for an idle stream.
    pub lag_seconds: Option<i64>,
    /// How long it could stand still before the oplog drops its position.
    pub headroom_seconds: Option<i64>,
    /// Why it does not move, with the remedy.
    pub problem: Option<String>,
    /// The gap at which it waits for `resync`.
    pub stopped: Option<Gap>,
    pub baseline: Option<BaselineStatus>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct BaselineStatus {
    pub done: i64,
    /// An estimate, and 0 until the first documents are read.
    pub total: i64,
}

impl Status {
    pub async fn read(database: &Database) -> Result<Self> {
        let checkpoints = Checkpoints::new(database).find(doc! {}).await?;
        let leases = Leases::new(database).find(doc! {}).await?;
        // The server's clock, since it is the one in cluster times.
        let now = mongo::run(database, rawdoc! { "hello": 1 }).await?.get_datetime("localTime")?;
        let oplog = Oplog::read(database.client(), now).await;
        let mut warnings = Vec::from_iter(oplog.as_ref().and_then(short_window));
        let streams = checkpoints.iter().map(|checkpoint| {
            let lease = leases.iter().find(|lease| lease.stream == checkpoint.stream);
            let stream = StreamStatus::new(checkpoint, lease, oplog.as_ref(), now);
            warnings.extend(stream.risk(checkpoint.progress.position.time, oplog.as_ref()));
            stream
        });
        let streams = streams.collect();
        Ok(Self { streams, oplog_window_seconds: oplog.map(|oplog| oplog.window_seconds), warnings })
    }
}

impl StreamStatus {
    fn new(checkpoint: &Checkpoint, lease: Option<&Lease>, oplog: Option<&Oplog>, now: DateTime) -> Self {
        let Checkpoint { progress, stopped, .. } = checkpoint;
        let (time, held) = (progress.position.time, lease.filter(|lease| lease.owner.is_some()));
        let lag = (time != ClusterTime::default()).then(|| now.saturating_duration_since(time.date()).as_secs() as i64);
        let needed_oplog = oplog.filter(|_| progress.trail.is_none() && stopped.is_none());
        let headroom =
            |(oplog, lag): (&Oplog, i64)| if time < oplog.oldest { 0 } else { (oplog.window_seconds - lag).max(0) };
        Self {
            stream: checkpoint.stream.clone(),
            worker: checkpoint.worker.clone(),
            collection: checkpoint.collection.clone(),
            owner: held.and_then(|lease| lease.owner.clone()),
            lag_seconds: lag,
            headroom_seconds: needed_oplog.zip(lag).map(headroom),
            problem: stopped.map(|gap| Error::broken(gap).to_string()).or_else(|| held?.problem.clone()),
            stopped: *stopped,
            baseline: (progress.baseline.as_ref())
                .map(|baseline| BaselineStatus { done: baseline.done, total: baseline.total }),
        }
    }

    fn risk(&self, time: ClusterTime, oplog: Option<&Oplog>) -> Option<String> {
        let (stream, oplog, headroom) = (&self.stream, oplog?, self.headroom_seconds?);
        if time < oplog.oldest {
            return Some(format!(
                "{stream} has lost history: the oplog no longer reaches its checkpoint. \
                 Run its worker until it has recorded the gap, then run `lastevent resync`."
            ));
        }
        (headroom <= oplog.window_seconds / 2).then(|| {
            format!(
                "{stream} has {headroom} s of oplog headroom left, after which history is lost. \
                 Get it moving, or enlarge the oplog with replSetResizeOplog."
            )
        })
    }
}

fn short_window(oplog: &Oplog) -> Option<String> {
    (oplog.is_full && oplog.window_seconds < MIN_WINDOW_SECONDS).then(|| {
        format!(
            "The oplog keeps only {} minutes of changes, so a longer outage of a worker loses history. \
             Enlarge it with replSetResizeOplog, or set minRetentionHours.",
            oplog.window_seconds / 60
        )
    })
}

/// Keeps the oplog's gauges current for all of a worker's streams, so that one without an owner shows too.
pub(super) async fn export(database: &Database, worker: &str) -> ! {
    let mut exported = BTreeSet::new();
    let headroom_of = |(collection, stream): (String, String)| {
        let labels = [("worker", worker.to_owned()), ("collection", collection), ("stream", stream)];
        gauge!("lastevent_oplog_headroom_seconds", &labels)
    };
    loop {
        // An outage shows in the streams' own problems.
        if let Ok(status) = Status::read(database).await {
            status.oplog_window_seconds.inspect(|window| gauge!("lastevent_oplog_window_seconds").set(*window as f64));
            let mut unknown = std::mem::take(&mut exported);
            for stream in status.streams.into_iter().filter(|stream| stream.worker == worker) {
                let Some(headroom) = stream.headroom_seconds else { continue };
                let key = (stream.collection, stream.stream);
                headroom_of(key.clone()).set(headroom as f64);
                unknown.remove(&key);
                exported.insert(key);
            }
            // A gauge cannot be withdrawn, and NaN satisfies no alert's comparison.
            unknown.into_iter().for_each(|key| headroom_of(key).set(f64::NAN));
        }
        tokio::time::sleep(EXPORT_INTERVAL).await;
    }
}
