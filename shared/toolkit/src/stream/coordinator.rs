//! Keeps this replica running its fair share of a worker's streams.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bson::doc;
use futures_util::future::{BoxFuture, join_all};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::health::Health;
use super::layout;
use super::lease::{LIFETIME, Lease, Leases};
use super::worker::Worker;
use crate::config::Collection;
use crate::error::Result;
use crate::mongo::watched_for;

/// How soon a released stream is noticed.
const POLL: Duration = Duration::from_millis(200);
const RENEWAL: Duration = Duration::from_secs(2);

/// How long streams get to finish their batch at shutdown; Kubernetes allows 30 s.
const DRAIN: Duration = Duration::from_secs(15);

/// Runs a stream, given its name and then its owner's, until it is told to stop.
pub(super) type Run =
    Arc<dyn Fn(String, String, Arc<Collection>, CancellationToken) -> BoxFuture<'static, ()> + Send + Sync>;

pub(super) struct Coordinator {
    worker: Worker,
    leases: Leases,
    health: Health,
    run: Run,
    owner: String,
    team: String,
    running: BTreeMap<String, Running>,
    renewed_at: Instant,
}

struct Running {
    task: AbortOnDropHandle<()>,
    stop: CancellationToken,
}

impl Coordinator {
    pub fn new(worker: Worker, run: Run) -> Self {
        let mut collections: Vec<_> =
            worker.followed.iter().map(|followed| followed.collection.name.as_str()).collect();
        collections.sort_unstable();
        Self {
            leases: Leases::new(&worker.database),
            health: worker.health.clone(),
            run,
            owner: format!("{}-{:06x}", worker.replica, rand::random::<u32>() >> 8),
            team: const_hex::encode(&Sha256::digest(collections.join("$"))[..8]),
            running: BTreeMap::new(),
            renewed_at: Instant::now(),
            worker,
        }
    }

    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) {
        let coordinate = async {
            loop {
                let outcome = watched_for(LIFETIME / 2, self.step()).await;
                self.health.report_worker(&self.worker.name, outcome.as_ref().err());
                if self.renewed_at.elapsed() > LIFETIME {
                    // Someone else may own them by now.
                    self.running.clear();
                }
                self.health.update_lag();
                tokio::time::sleep(POLL).await;
            }
        };
        tokio::select! { () = coordinate => {}, () = shutdown => {} }
        self.drain().await;
    }

    async fn step(&mut self) -> Result<()> {
        if self.renewed_at.elapsed() > RENEWAL {
            let asked_at = Instant::now();
            self.leases.renew(&self.owner, self.running.keys().cloned().collect()).await?;
            self.renewed_at = asked_at;
        }
        let leases = self.leases.find(doc! { "worker": &self.worker.name }).await?;
        let owner = self.owner.clone();
        let is_mine = |lease: &Lease| lease.owner.as_ref() == Some(&owner);
        let (replicas, mut streams): (Vec<_>, Vec<_>) = leases.into_iter().partition(|lease| lease.team.is_some());
        if !replicas.iter().any(is_mine) {
            return self.leases.join(&self.worker.name, &self.team, &self.owner).await;
        }
        streams.retain(|lease| self.collection_of(lease).is_some());
        for followed in &self.worker.followed {
            // Without this, a worker whose leases were dropped would idle and look healthy.
            if !streams.iter().any(|lease| lease.collection.as_ref() == Some(&followed.collection.name)) {
                layout::ensure_leases(&self.worker.database, &self.worker.name, followed).await?;
            }
        }
        self.running.retain(|name, running| {
            !running.task.is_finished() && streams.iter().any(|lease| lease.stream == *name && is_mine(lease))
        });
        for lease in streams.iter().filter(|lease| is_mine(lease)) {
            let problem = self.health.problem_of(&lease.stream);
            if problem != lease.problem {
                self.leases.report(&lease.stream, &self.owner, problem.as_deref()).await?;
            }
        }

        let teammates =
            replicas.iter().filter(|replica| replica.owner.is_some() && replica.team.as_ref() == Some(&self.team));
        let share = streams.len().div_ceil(teammates.count().max(1));
        self.running.values().skip(share).for_each(|surplus| surplus.stop.cancel());
        // A lease can be ours without running, if the reply to taking it was lost.
        let available = streams
            .iter()
            .filter(|lease| (lease.owner.is_none() || is_mine(lease)) && !self.running.contains_key(&lease.stream));
        let wanted: Vec<_> = available.take(share.saturating_sub(self.running.len())).collect();
        let acquired = join_all(wanted.iter().map(|lease| self.leases.acquire(&lease.stream, &self.owner))).await;
        for (lease, acquired) in wanted.into_iter().zip(acquired) {
            if acquired? {
                self.start(lease);
            }
        }
        Ok(())
    }

    fn collection_of(&self, lease: &Lease) -> Option<&Arc<Collection>> {
        self.worker
            .followed
            .iter()
            .map(|followed| &followed.collection)
            .find(|collection| lease.collection.as_ref() == Some(&collection.name))
    }

    fn start(&mut self, lease: &Lease) {
        let Some(collection) = self.collection_of(lease) else { return };
        let (stream, stop) = (lease.stream.clone(), CancellationToken::new());
        let running = (self.run)(stream.clone(), self.owner.clone(), collection.clone(), stop.clone());
        let (leases, owner) = (self.leases.clone(), self.owner.clone());
        let task = tokio::spawn(async move {
            tracing::info!(stream, owner, "took the stream");
            running.await;
            match leases.release(&stream, &owner).await {
                Ok(()) => tracing::info!(stream, "released the stream"),
                Err(error) => tracing::warn!(stream, %error, "the lease is left to expire"),
            }
        });
        self.running.insert(lease.stream.clone(), Running { task: AbortOnDropHandle::new(task), stop });
    }

    async fn drain(self) {
        self.running.values().for_each(|running| running.stop.cancel());
        let streams = join_all(self.running.into_values().map(|running| running.task));
        if tokio::time::timeout(DRAIN, async { tokio::join!(self.leases.leave(&self.owner), streams) }).await.is_err() {
            tracing::warn!("stopped before every batch was finished; the next owner repeats them");
        }
    }
}
