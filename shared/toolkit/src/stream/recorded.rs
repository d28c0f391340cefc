//! The source that reads the audit trail, and keeps following it.

use std::sync::Arc;
use std::time::Duration;

use bson::doc;
use futures_util::TryStreamExt;
use futures_util::stream::{BoxStream, StreamExt};
use lastevent_core::{Gap, Operation, Position};
use mongodb::Database;

use super::checkpoint::{Checkpoint, Checkpoints, Progress, TrailPlace};
use super::runner::Read;
use crate::config::Collection;
use crate::error::Result;
use crate::mongo::Raw;
use crate::trail::{AUDIT_WORKER, Trail};

/// How often the end of the trail is checked for new entries.
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Recorded {
    trail: Trail,
    collection: Arc<Collection>,
    checkpoint: Checkpoint,
    /// The scan under way, and how far the audit worker had come before it began.
    scan: Option<(BoxStream<'static, Result<Vec<Raw>>>, Position)>,
}

impl Recorded {
    pub fn new(database: &Database, collection: &Arc<Collection>, checkpoint: &Checkpoint) -> Self {
        Self {
            trail: Trail::new(database, collection),
            collection: collection.clone(),
            checkpoint: checkpoint.clone(),
            scan: None,
        }
    }

    /// The next events, possibly none. `progress` moves past them.
    pub async fn read(&mut self, progress: &mut Progress) -> Result<Read> {
        let mut read = Read::default();
        let Some(place) = progress.trail.clone() else { return Ok(read) };
        let (mut pages, audited) = match self.scan.take() {
            Some(scan) => scan,
            None => {
                let audited = self.audited().await?;
                (self.trail.scan(place.position, doc! {}).boxed(), audited)
            }
        };
        let Some(page) = pages.try_next().await? else {
            if place.hash.is_some() && self.trail.tip().await?.position < place.position {
                return Ok(self.replaced(progress));
            }
            progress.position = progress.position.max(audited);
            tokio::time::sleep(POLL).await;
            return Ok(read);
        };
        self.scan = Some((pages, audited));
        let entries = page.iter().map(|stored| self.trail.read(stored)).collect::<Result<Vec<_>>>()?;
        // Pruning leaves holes among old entries, so only a direct successor can be compared.
        let successor = entries.first().filter(|first| first.position == place.position + 1);
        if successor.zip(place.hash).is_some_and(|(successor, hash)| const_hex::encode(successor.seal.previous) != hash)
        {
            return Ok(self.replaced(progress));
        }
        if let Some(last) = entries.last() {
            progress.trail =
                Some(TrailPlace { position: last.position, hash: Some(const_hex::encode(last.seal.hash)) });
        }
        for entry in entries.into_iter().filter(|entry| entry.event.operation != Operation::Anchor) {
            if !entry.event.operation.is_always_delivered() && entry.event.operation != Operation::Baseline {
                progress.position = progress.position.max(Position::before(entry.event.sequence.time));
            }
            let (id, place) =
                (entry.event.entity_id.value(), Position { handled: entry.position, ..Position::default() });
            if (entry.event.is_collection_wide() || self.checkpoint.covers(id)) && !progress.was_handled(id, place) {
                read.events.push(self.collection.rules.secrets.mask(entry.event));
            }
        }
        Ok(read)
    }

    async fn audited(&mut self) -> Result<Position> {
        let auditor = doc! { "worker": AUDIT_WORKER, "collection": &self.collection.name };
        let checkpoints = Checkpoints::new(self.trail.database()).find(auditor).await?;
        Ok(checkpoints
            .first()
            .map_or_else(Position::default, |checkpoint| Position::before(checkpoint.progress.position.time)))
    }

    /// The trail no longer continues what this stream has read.
    fn replaced(&self, progress: &Progress) -> Read {
        let (cause, time) = (Gap::CheckpointLost, progress.position.time);
        Read {
            events: vec![self.collection.rules.collection_gap(cause, time, time.date())],
            gap: Some(cause),
            ..Read::default()
        }
    }
}
