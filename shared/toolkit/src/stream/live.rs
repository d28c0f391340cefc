//! The source that reads the change stream, and weaves a baseline into it.

use std::sync::Arc;
use std::time::Duration;

use bson::DateTime;
use lastevent_core::raw::Value;
use lastevent_core::{ClusterTime, Deriver, Position};
use mongodb::Database;
use tokio::sync::mpsc;

use super::baseline;
use super::checkpoint::{Checkpoint, Progress};
use super::cursor::{Cursors, Delivery};
use super::runner::Read;
use crate::config::Collection;
use crate::error::{Error, Result};
use crate::mongo::{self, Raw};

/// How long to wait for a delivery before giving the runner its turn.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// A batch is cut here. Only commands with many events reach it, since each repeats the state.
const MAX_BATCH_BYTES: usize = 32 << 20;

pub(super) struct Live {
    database: Database,
    collection: Arc<Collection>,
    checkpoint: Checkpoint,
    deliveries: mpsc::Receiver<Result<Delivery>>,
    deriver: Deriver,
    /// What is left of the current delivery.
    changes: std::iter::Peekable<std::vec::IntoIter<Raw>>,
    frontier: ClusterTime,
    /// An earlier owner may have handed over events up to here, so no baseline may be older.
    opened_at: ClusterTime,
    /// A baseline shows changes that this reading never saw, and must not be dated before them.
    opened_on: DateTime,
    /// Set when the server has no snapshot as old as the stream's position.
    no_snapshot_before: ClusterTime,
    last_recorded_on: DateTime,
    /// The cursor's last error, until it delivers again.
    problem: Option<Error>,
}

impl Live {
    pub async fn open(
        database: &Database,
        cursors: &Cursors,
        collection: &Arc<Collection>,
        checkpoint: &Checkpoint,
    ) -> Result<Self> {
        let position = checkpoint.progress.position;
        let (opened_at, opened_on) = mongo::clocks(database).await?;
        Ok(Self {
            opened_at,
            opened_on,
            database: database.clone(),
            collection: collection.clone(),
            checkpoint: checkpoint.clone(),
            deliveries: cursors.subscribe(&collection.name, position.time),
            deriver: Deriver::new(collection.rules.clone(), checkpoint.collection_uuid.bytes(), position),
            changes: Vec::new().into_iter().peekable(),
            frontier: position.time,
            no_snapshot_before: ClusterTime::default(),
            last_recorded_on: DateTime::MIN,
            problem: None,
        })
    }

    /// The next events, possibly none. `progress` moves past them.
    pub async fn read(&mut self, progress: &mut Progress) -> Result<Read> {
        let mut read = Read::default();
        if self.changes.peek().is_none() {
            let can_baseline = progress.baseline.is_some() && self.snapshot_time().is_some();
            self.receive(if can_baseline { Duration::ZERO } else { MAX_WAIT }, &mut read).await;
        }
        // A baseline fits only between two cluster times, so it goes before the delivery's last one.
        let pause_at = progress.baseline.is_some().then_some(self.frontier);
        self.derive(progress, pause_at, &mut read);
        if read.gap.is_none() && progress.baseline.is_some() {
            if let Some(time) = self.snapshot_time() {
                self.add_baseline(time, progress, &mut read).await?;
            }
            self.derive(progress, None, &mut read);
        }
        progress.position = self.deriver.position();
        read.problem = self.problem.clone();
        Ok(read)
    }

    async fn receive(&mut self, wait: Duration, read: &mut Read) {
        // Even a timeout of zero waits for the timer's next tick.
        let received = match self.deliveries.try_recv() {
            Ok(received) => Some(received),
            Err(_) if wait.is_zero() => None,
            Err(_) => tokio::time::timeout(wait, self.deliveries.recv()).await.ok().flatten(),
        };
        match received {
            Some(Ok(delivery)) => {
                if delivery.reopened {
                    self.deriver.reopened();
                }
                self.changes = delivery.changes.into_iter().peekable();
                (self.frontier, self.problem) = (self.frontier.max(delivery.frontier), None);
            }
            Some(Err(error)) => {
                read.gap = error.gap();
                let time = self.deriver.position().time;
                read.events.extend(
                    read.gap.map(|cause| self.collection.rules.collection_gap(cause, time, self.date_of(time))),
                );
                self.problem = Some(error);
            }
            None => {}
        }
    }

    /// Turns the delivery's changes into events, up to those at `pause_at`.
    fn derive(&mut self, progress: &Progress, pause_at: Option<ClusterTime>, read: &mut Read) {
        let is_wanted =
            |entity_id: Value<'_>, place| self.checkpoint.covers(entity_id) && !progress.was_handled(entity_id, place);
        let is_before_pause = |change: &Raw| {
            pause_at
                .is_none_or(|pause| change.value().get("clusterTime").and_then(ClusterTime::from_value) < Some(pause))
        };
        let mut bytes = 0;
        read.events.reserve(self.changes.len());
        while read.gap.is_none() {
            if bytes > MAX_BATCH_BYTES {
                return;
            }
            let Some(change) = self.changes.next_if(is_before_pause) else {
                self.deriver.advance_to(self.frontier);
                break;
            };
            let first_new = read.events.len();
            read.gap = self.deriver.derive(&change, is_wanted, &mut read.events);
            bytes += read.events[first_new..].iter().map(lastevent_core::Event::size).sum::<usize>();
        }
        self.last_recorded_on =
            read.events.iter().map(|event| event.recorded_on).fold(self.last_recorded_on, DateTime::max);
    }

    /// The time of a snapshot that shows exactly the changes handed over so far, if there is one.
    fn snapshot_time(&self) -> Option<ClusterTime> {
        let Position { time, handled } = self.deriver.position();
        Some(time.previous()).filter(|time| handled == 0 && *time >= self.opened_at && *time >= self.no_snapshot_before)
    }

    async fn add_baseline(&mut self, time: ClusterTime, progress: &mut Progress, read: &mut Read) -> Result<()> {
        // A partition of an earlier layout may have handed over later events.
        let Some(baseline) = progress.baseline.as_mut().filter(|_| progress.earlier_layouts.is_empty()) else {
            self.no_snapshot_before = time.next();
            return Ok(());
        };
        let Some(documents) = baseline::next_chunk(&self.database, &self.collection.name, time, baseline).await? else {
            self.no_snapshot_before = time.next();
            return Ok(());
        };
        if documents.is_empty() {
            tracing::info!(stream = self.checkpoint.stream, documents = baseline.done, "the baseline is complete");
            (progress.baseline, read.ends_baseline) = (None, Some(time));
        }
        let recorded_on = self.date_of(time).max(self.opened_on);
        let ours = documents
            .iter()
            .filter(|document| document.value().get("_id").is_some_and(|id| self.checkpoint.covers(id)));
        read.events.extend(ours.map(|document| self.collection.rules.baseline(document, time, recorded_on)));
        Ok(())
    }

    /// A cluster time only knows its second, and a record must not predate those before it.
    fn date_of(&self, time: ClusterTime) -> DateTime {
        time.date().max(self.last_recorded_on)
    }
}
