//! Moves readers to a new version once it has caught up, and clears the older ones away.

use std::time::Duration;

use bson::raw::{CStr, cstr};
use bson::{Document, doc, rawdoc};
use lastevent_core::ClusterTime;
use tokio::time::{Instant, sleep};

use super::ReadModel;
use crate::error::Result;
use crate::mongo::{self, code, watched};
use crate::stream::{Checkpoint, Checkpoints, Leases};
use crate::trail::AUDIT_WORKER;

/// A version has caught up when it takes no longer than this to pass the present.
const MAX_LAG: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);

/// Also the time that queries on the old version get to finish.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// One version's claim on the view.
pub(super) struct Switch {
    pub model: ReadModel,
    pub version: u32,
    pub source: String,
}

impl Switch {
    /// With nothing older to show, readers see the first version as it fills.
    pub async fn create_view(&self) -> Result<()> {
        match self.point_view(cstr!("create")).await {
            Err(error) if error.server_code() == Some(code::NAMESPACE_EXISTS) => Ok(()),
            created => created,
        }
    }

    /// Takes the view if it is this version's turn, then looks once for versions to drop.
    ///
    /// Called without end, so that the newest version wins even if two switch at once.
    pub async fn step(&self) -> Result<()> {
        while self.model.version().await?.is_some_and(|shown| shown < self.version) {
            let (now, started) = (mongo::cluster_time(&self.model.database).await?, Instant::now());
            while started.elapsed() < MAX_LAG {
                if self.has_passed(now).await? && self.model.version().await? < Some(self.version) {
                    self.point_view(cstr!("collMod")).await?;
                    tracing::info!(read_model = self.model.name, version = self.version, "readers have switched");
                    break;
                }
                sleep(POLL).await;
            }
        }
        sleep(SWEEP_INTERVAL).await;
        match self.model.version().await? {
            None => self.create_view().await,
            Some(shown) if shown == self.version => self.drop_older_versions().await,
            Some(_) => Ok(()),
        }
    }

    async fn has_passed(&self, time: ClusterTime) -> Result<bool> {
        let checkpoints = Checkpoints::new(&self.model.database);
        let streams_of = |worker: &str| checkpoints.find(doc! { "worker": worker, "collection": &self.source });
        let mut streams = streams_of(&self.model.name_of(self.version)).await?;
        if streams.iter().any(|stream| stream.progress.trail.is_some()) {
            // A trail is not whole while its own baseline runs.
            streams.extend(streams_of(AUDIT_WORKER).await?);
        }
        let is_past = |Checkpoint { progress, stopped, .. }: &Checkpoint| {
            progress.position.time > time && progress.baseline.is_none() && stopped.is_none()
        };
        Ok(!streams.is_empty() && streams.iter().all(is_past))
    }

    async fn point_view(&self, verb: &CStr) -> Result<()> {
        let (view, stored) = (self.model.name.as_str(), self.model.name_of(self.version));
        let command = rawdoc! { verb: view, "viewOn": stored, "pipeline": [], "writeConcern": { "w": "majority" } };
        mongo::run(&self.model.database, command).await.map(drop)
    }

    /// A version that nobody runs would keep erased values, and a checkpoint that only falls behind.
    async fn drop_older_versions(&self) -> Result<()> {
        let database = &self.model.database;
        let names = watched(database.list_collection_names().authorized_collections(true)).await?;
        for name in names.iter().filter(|name| self.model.version_in(name).is_some_and(|found| found < self.version)) {
            let worker = doc! { "worker": name };
            if Leases::new(database).find(worker.clone()).await?.iter().all(|lease| lease.owner.is_none()) {
                // First, since without its checkpoint a frozen owner cannot write the collection anew.
                Checkpoints::new(database).remove(worker).await?;
                watched(mongo::durable::<Document>(database, name).drop()).await?;
                tracing::info!(collection = name, "dropped an older version");
            }
        }
        Ok(())
    }
}
