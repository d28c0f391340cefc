//! What a worker's own code sees of a stream.

use std::sync::Arc;

use bson::Document;
use lastevent_core::{ClusterTime, Event, Gap, Position};
use mongodb::{ClientSession, Database};

use super::checkpoint::Progress;
use super::claim::Claim;
use super::lease::Leases;
use crate::config::Collection;
use crate::error::Result;

/// Does something durable with a stream's events.
pub trait Handler: Send + 'static {
    /// Success means that the batch's effects survive a crash; only then does the checkpoint move.
    ///
    /// After an error the same batch comes again, with backoff. After a restart, so do the events
    /// since the last checkpoint, unless the handler uses [`Batch::commit_in`].
    fn handle(&mut self, batch: Batch<'_>) -> impl Future<Output = Result<()>> + Send;

    /// State to store with the checkpoint. The next owner finds it in [`Stream::note`].
    fn note(&self) -> Option<Document> {
        None
    }
}

/// Events in commit order. The records of one command are never split over two live batches.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub events: &'a [Event],
    /// Set on the batch that completes a baseline, to the time as of which it is complete.
    pub ends_baseline: Option<ClusterTime>,
    pub(super) claim: &'a Claim,
    pub(super) progress: &'a Progress,
    /// Set if the last event is a gap that stops the stream.
    pub(super) gap: Option<Gap>,
}

impl Batch<'_> {
    /// Whether the events come from the trail, where a batch can end among one command's records.
    pub fn is_from_trail(&self) -> bool {
        self.progress.trail.is_some()
    }

    /// Moves the checkpoint past this batch inside the session's transaction, so that the handler's
    /// own writes take effect exactly once. Call it first: it fails for a superseded owner, and for
    /// a batch whose earlier attempt did commit.
    pub async fn commit_in(&self, session: &mut ClientSession, note: Option<Document>) -> Result<()> {
        self.claim.commit_in(session, &Progress { note, ..self.progress.clone() }, self.gap).await
    }
}

/// A stream that this process has just come to own.
#[derive(Clone)]
#[non_exhaustive]
pub struct Stream {
    /// Such as `publish/customers`.
    pub name: String,
    pub database: Database,
    pub collection: Arc<Collection>,
    /// Where it goes on from.
    pub position: Position,
    /// What [`Handler::note`] said at that checkpoint; `None` at the start and after a `resync`.
    pub note: Option<Document>,
    /// Whether the baseline that `resync` began is still under way.
    pub follows_gap: bool,
    pub(super) claim: Claim,
}

impl Stream {
    /// Fails if another owner has opened the stream since.
    pub async fn ensure_owned(&self) -> Result<()> {
        self.claim.ensure_held().await
    }

    /// A session for the handler's transactions. The next owner ends it, so that a transaction
    /// left open by a frozen or killed process holds nobody up.
    pub async fn session(&self) -> Result<ClientSession> {
        let session = crate::mongo::watched(self.database.client().start_session()).await?;
        Leases::new(&self.database).record_session(&self.name, &session).await?;
        Ok(session)
    }
}
