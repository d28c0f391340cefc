//! One stream's loop: read, handle, checkpoint.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use bson::{RawDocument, doc};
use futures_util::FutureExt;
use lastevent_core::{ClusterTime, Event, Gap};
use mongodb::Database;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::checkpoint::{BaselineProgress, Checkpoint, Checkpoints, Notice, Progress};
use super::claim::Claim;
use super::cursor::Cursors;
use super::handler::{Batch, Handler, Stream};
use super::health::Tracker;
use super::live::Live;
use super::recorded::Recorded;
use crate::config::Collection;
use crate::error::{Error, Result, retry_delays};
use crate::trail::Trail;

/// How often the checkpoint is stored, and so how much a crash makes the next owner repeat.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

/// An idle stream stores it too, so that its position stays inside the oplog.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);

/// How often a stopped stream looks for a `resync`.
const RESYNC_POLL: Duration = Duration::from_millis(500);
const BASELINE_LOG_INTERVAL: Duration = Duration::from_secs(5);

/// What a source gave in one turn.
#[derive(Default)]
pub(super) struct Read {
    pub events: Vec<Event>,
    pub ends_baseline: Option<ClusterTime>,
    /// Set if the last event is a gap that stops the stream.
    pub gap: Option<Gap>,
    /// Why the source has nothing to give at present.
    pub problem: Option<Error>,
}

enum Source {
    Live(Box<Live>),
    Recorded(Box<Recorded>),
}

pub(super) struct Runner {
    pub database: Database,
    pub cursors: Cursors,
    pub stream: String,
    /// This replica, as its leases name it.
    pub owner: String,
    pub collection: Arc<Collection>,
    pub tracker: Tracker,
    pub stop: CancellationToken,
}

impl Runner {
    /// Follows the stream until told to stop. Whatever goes wrong, it starts over from the stored
    /// checkpoint, just as the next owner would after a crash.
    pub async fn run<H: Handler, F: Future<Output = Result<H>>>(&self, open: &impl Fn(Stream) -> F) {
        let mut delays = retry_delays();
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            let outcome = AssertUnwindSafe(self.claim_and_follow(open)).catch_unwind().await;
            if let Err(error) =
                outcome.unwrap_or_else(|_| Err(Error::stop("the handler panicked", "Mend it; its events wait")))
            {
                self.tracker.report(Some(&error));
                if started.elapsed() > IDLE_INTERVAL {
                    delays = retry_delays();
                }
                self.pause(delays.next()).await;
            }
        }
    }

    async fn claim_and_follow<H: Handler, F: Future<Output = Result<H>>>(
        &self,
        open: &impl Fn(Stream) -> F,
    ) -> Result<()> {
        let (checkpoints, expected) = (Checkpoints::new(&self.database), self.cursors.expect());
        let (claim, checkpoint) = Claim::take(&checkpoints, &self.stream, &self.owner).await?;
        self.tracker.handled(&[], &checkpoint.progress);
        if let Some(gap) = checkpoint.stopped {
            drop(expected);
            self.tracker.report(Some(&Error::broken(gap)));
            let still_stopped = doc! { "_id": &self.stream, "stopped": { "$ne": null } };
            while self.pause(Some(RESYNC_POLL)).await && !checkpoints.find(still_stopped.clone()).await?.is_empty() {}
            return Ok(());
        }
        let stream = Stream {
            name: self.stream.clone(),
            database: self.database.clone(),
            collection: self.collection.clone(),
            position: checkpoint.progress.position,
            note: checkpoint.progress.note.clone(),
            follows_gap: checkpoint.progress.baseline.as_ref().is_some_and(|baseline| baseline.follows_gap),
            claim: claim.clone(),
        };
        let Some(opened) = self.stop.run_until_cancelled(open(stream)).await else { return Ok(()) };
        match opened {
            Ok(handler) => {
                let source = self.open_source(&checkpoint).await?;
                drop(expected);
                self.follow(source, handler, &claim, checkpoint).await
            }
            Err(error) if error.gap().is_some() => claim.commit(&checkpoint.progress, error.gap()).await.map(drop),
            Err(error) => Err(error),
        }
    }

    async fn open_source(&self, checkpoint: &Checkpoint) -> Result<Source> {
        let Self { database, cursors, collection, .. } = self;
        Ok(match checkpoint.progress.trail {
            Some(_) => Source::Recorded(Box::new(Recorded::new(database, collection, checkpoint))),
            None => Source::Live(Box::new(Live::open(database, cursors, collection, checkpoint).await?)),
        })
    }

    async fn follow(
        &self,
        mut source: Source,
        mut handler: impl Handler,
        claim: &Claim,
        checkpoint: Checkpoint,
    ) -> Result<()> {
        // The first commit comes before any event, so that the handler's note is never missing after one.
        let (mut durable, mut committed_at, mut is_busy) = (checkpoint.progress.clone(), None::<Instant>, false);
        let (mut gap, mut logged_at) = (None, Instant::now());
        loop {
            let is_last = gap.is_some() || self.stop.is_cancelled();
            let mut notices = Vec::new();
            if is_last
                || committed_at.is_none_or(|at| at.elapsed() > if is_busy { BUSY_INTERVAL } else { IDLE_INTERVAL })
            {
                durable.note = handler.note();
                notices = claim.commit(&durable, gap).await?.notices;
                durable.answered.clear();
                (committed_at, is_busy) = (Some(Instant::now()), false);
            }
            if is_last {
                return Ok(());
            }
            if let Some(baseline) = durable.baseline.as_ref().filter(|_| logged_at.elapsed() > BASELINE_LOG_INTERVAL) {
                tracing::info!(stream = self.stream, done = baseline.done, total = baseline.total, "baselining");
                logged_at = Instant::now();
            }

            let mut progress = Progress { batch: durable.batch + 1, ..durable.clone() };
            let reading = async {
                match &mut source {
                    _ if !notices.is_empty() => self.answer(&notices, &checkpoint, &mut progress),
                    Source::Live(live) => live.read(&mut progress).await,
                    Source::Recorded(recorded) => recorded.read(&mut progress).await,
                }
            };
            let Some(read) = self.stop.run_until_cancelled(reading).await.transpose()? else { continue };
            progress.forget_passed_layouts();
            if !read.events.is_empty() || read.ends_baseline.is_some() {
                let batch = Batch {
                    events: &read.events,
                    ends_baseline: read.ends_baseline,
                    claim,
                    progress: &progress,
                    gap: read.gap,
                };
                if !self.handle(&mut handler, batch).await? {
                    // An attempt may have committed this batch, which the earlier progress would undo.
                    return Ok(());
                }
                is_busy = true;
            }
            // Waiting for a snapshot says nothing about a baseline that failed to read one.
            if read.problem.is_some() || progress.baseline.is_none() || progress.baseline != durable.baseline || is_busy
            {
                self.tracker.report(read.problem.as_ref());
            }
            self.tracker.handled(&read.events, &progress);
            (durable, gap) = (progress, read.gap);
        }
    }

    /// Gives the handler the batch until it succeeds. Returns `false` if told to stop before that.
    async fn handle(&self, handler: &mut impl Handler, batch: Batch<'_>) -> Result<bool> {
        let mut delays = retry_delays();
        loop {
            match handler.handle(batch).await {
                Ok(()) => return Ok(true),
                Err(error) if error.is_superseded() => return Err(error),
                Err(error) => self.tracker.report(Some(&error)),
            }
            if !self.pause(delays.next()).await {
                return Ok(false);
            }
        }
    }

    fn answer(&self, notices: &[Notice], checkpoint: &Checkpoint, progress: &mut Progress) -> Result<Read> {
        let mut read = Read::default();
        for notice in notices {
            match notice {
                Notice::Baseline { .. } => progress.baseline = Some(BaselineProgress::default()),
                Notice::Entry { entry, .. } => {
                    let event = Trail::new(&self.database, &self.collection)
                        .read(RawDocument::from_bytes(&entry.bytes)?)?
                        .event;
                    read.events.extend(checkpoint.covers(event.entity_id.value()).then_some(event));
                }
                Notice::Gap { cause, .. } => {
                    let time = progress.position.time;
                    read.events.push(self.collection.rules.collection_gap(*cause, time, time.date()));
                    read.gap = Some(*cause);
                }
            }
            progress.answered.push(notice.id());
        }
        Ok(read)
    }

    /// Returns `false` if told to stop meanwhile.
    async fn pause(&self, delay: Option<Duration>) -> bool {
        self.stop.run_until_cancelled(sleep(delay.unwrap_or_default())).await.is_some()
    }
}
