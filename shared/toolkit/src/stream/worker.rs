//! A named job that follows some collections.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use mongodb::Database;

use super::change_stream;
use super::checkpoint::Checkpoints;
use super::coordinator::Coordinator;
use super::cursor::Cursors;
use super::handler::{Handler, Stream};
use super::health::Health;
use super::runner::Runner;
use super::{layout, status};
use crate::config::Collection;
use crate::error::{Action, Error, Result, retry_delays};
use crate::mongo;

/// A new collection takes several majority writes, which mostly wait.
const PREPARED_AT_ONCE: usize = 16;

/// Where a stream begins, the first time it is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// With the next change.
    Now,
    /// With the next change, and a baseline of the documents that already exist.
    Baseline,
    /// In the audit trail after this position, 0 for all of it. The stream keeps following the trail.
    Trail { after: i64 },
}

#[derive(Clone)]
pub(super) struct Followed {
    pub collection: Arc<Collection>,
    pub start: Start,
    pub partitions: usize,
}

/// A job whose replicas share its streams. Its name identifies their leases and checkpoints.
#[derive(Clone)]
pub struct Worker {
    pub(super) name: String,
    pub(super) database: Database,
    pub(super) followed: Vec<Followed>,
    pub(super) health: Health,
    pub(super) replica: String,
}

impl Worker {
    pub fn new(database: &Database, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            database: database.clone(),
            followed: Vec::new(),
            health: Health::default(),
            replica: "replica".into(),
        }
    }

    /// Adds a collection, split by entity id into `partitions` streams.
    pub fn follow(mut self, collection: Arc<Collection>, start: Start, partitions: usize) -> Self {
        self.followed.push(Followed { collection, start, partitions: partitions.max(1) });
        self
    }

    /// Reports readiness and problems to `health`, and owns leases under the replica's name.
    pub fn reporting_to(self, health: &Health, replica: impl Into<String>) -> Self {
        Self { health: health.clone(), replica: replica.into(), ..self }
    }

    /// Turns on pre-images and stores starting positions. Nothing written after this is missed.
    ///
    /// It is idempotent, and changes the number of partitions where that differs.
    pub async fn prepare(&self) -> Result<()> {
        if self.name.is_empty() || self.name.contains('/') {
            return Err(Error::stop(format!("a worker cannot be called {:?}", self.name), "Choose a name without /"));
        }
        mongo::cluster_time(&self.database).await?;
        mongo::ensure_collection(&self.database, Checkpoints::COLLECTION).await?;
        for some in self.followed.chunks(PREPARED_AT_ONCE) {
            try_join_all(some.iter().map(|followed| self.lay_out(followed))).await?;
        }
        Ok(())
    }

    async fn lay_out(&self, followed: &Followed) -> Result<()> {
        // Replicas that start together get in each other's way for a moment.
        let mut delays = retry_delays().take(6);
        while let Err(error) = layout::ensure(&self.database, &self.name, followed).await {
            let is_contention = error.action == Action::Retry && error.server_code().is_some();
            tokio::time::sleep(delays.next().filter(|_| is_contention).ok_or(error)?).await;
        }
        Ok(())
    }

    /// Prepares, then runs this replica's share of the streams until `shutdown`, and drains them.
    ///
    /// `open` makes a handler each time a stream is taken or reopened. Only a mistake in the set-up
    /// is returned as an error; everything later is retried and shown in [`Health`].
    pub async fn run<H, F>(
        self,
        open: impl Fn(Stream) -> F + Send + Sync + 'static,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()>
    where
        H: Handler,
        F: Future<Output = Result<H>> + Send + 'static,
    {
        let mut shutdown = std::pin::pin!(shutdown);
        let start = self.health.outlast_outages(|| async {
            self.prepare().await?;
            self.check_access().await
        });
        tokio::select! { started = start => started?, () = &mut shutdown => return Ok(()) }
        self.health.set_ready();
        tracing::info!(worker = self.name, collections = self.followed.len(), "ready");

        let (worker, open, cursors) = (self.clone(), Arc::new(open), Cursors::start(&self.database));
        let run = move |stream: String, owner, collection: Arc<Collection>, stop| {
            let tracker = worker.health.track(&worker.name, &collection.name, &stream);
            let runner = Runner {
                database: worker.database.clone(),
                cursors: cursors.clone(),
                stream,
                owner,
                collection,
                tracker,
                stop,
            };
            let open = open.clone();
            async move { runner.run(&*open).await }.boxed()
        };
        tokio::select! {
            () = Coordinator::new(self.clone(), Arc::new(run)).run_until(shutdown) => Ok(()),
            never = status::export(&self.database, &self.name) => never,
        }
    }

    /// Finds a missing privilege at start, where it is one clear message.
    async fn check_access(&self) -> Result<()> {
        let now = mongo::cluster_time(&self.database).await?;
        for followed in self.followed.iter().filter(|followed| !matches!(followed.start, Start::Trail { .. })) {
            mongo::watched(change_stream::open(&self.database, &[&followed.collection.name], now, false)).await?;
        }
        let leases = super::Leases::new(&self.database);
        leases.renew(&self.replica, Vec::new()).await
    }
}
