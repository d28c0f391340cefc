//! A projection's settings, its start and its run.

use std::sync::Arc;
use std::time::Duration;

use bson::{Document, doc};
use lastevent_core::Event;
use mongodb::Database;

use super::projector::{Project, Projector};
use super::switch::Switch;
use super::{ReadModel, Writes};
use crate::config::Collection;
use crate::error::{Error, Result};
use crate::stream::{Checkpoints, Health, Start, Worker};
use crate::{Time, Trail, mongo};

const MAX_NAME_BYTES: usize = 100;
const SWITCH_RETRY: Duration = Duration::from_secs(2);

/// Keeps a read model in MongoDB up to date with one collection. Run any number of replicas.
pub struct Projection {
    model: ReadModel,
    source: Arc<Collection>,
    project: Project,
    version: u32,
    partitions: usize,
    indexes: Vec<Document>,
    origin: Origin,
    health: Health,
    replica: String,
}

#[derive(Clone, Copy)]
enum Origin {
    Baseline,
    Position(i64),
    Time(Time),
}

impl Projection {
    /// A projection that starts from a baseline of `source`. Readers query the view called `name`.
    ///
    /// `project` may be called again for an event whose writes did not commit, so it should do
    /// nothing but ask for writes. An error or a panic holds the stream at that event.
    pub fn new(
        database: &Database,
        source: &Arc<Collection>,
        name: impl Into<String>,
        project: impl Fn(&Event, &mut Writes) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            model: ReadModel::new(database, name),
            source: source.clone(),
            project: Arc::new(project),
            version: 1,
            partitions: 1,
            indexes: Vec::new(),
            origin: Origin::Baseline,
            health: Health::default(),
            replica: "replica".into(),
        }
    }

    /// A higher version is built beside the current one, and takes over its readers once caught up.
    pub fn version(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// Splits the work by entity id into streams that replicas share. The number may change at any start.
    pub fn partitions(self, partitions: usize) -> Self {
        Self { partitions, ..self }
    }

    /// The read model's indexes, each with a name, as for `createIndexes`.
    pub fn indexes(self, indexes: Vec<Document>) -> Self {
        Self { indexes, ..self }
    }

    /// Starts with this entry of the audit trail, 1 for all history, and keeps following the trail.
    pub fn from_position(self, position: i64) -> Self {
        Self { origin: Origin::Position(position), ..self }
    }

    /// Starts with the first entry recorded at or after `time`, and keeps following the trail.
    pub fn from_time(self, time: Time) -> Self {
        Self { origin: Origin::Time(time), ..self }
    }

    /// Reports readiness and problems to `health`, and owns leases under the replica's name.
    pub fn reporting_to(self, health: &Health, replica: impl Into<String>) -> Self {
        Self { health: health.clone(), replica: replica.into(), ..self }
    }

    /// Runs this replica's share until `shutdown`. Only a mistake in the set-up is returned as an error.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let mut shutdown = std::pin::pin!(shutdown);
        let worker = tokio::select! {
            worker = self.health.outlast_outages(|| self.prepared_worker()) => worker?,
            () = &mut shutdown => return Ok(()),
        };
        let (switch, stored, project) = (self.switch(), self.stored_name(), self.project.clone());
        let switching = async {
            loop {
                let outcome = switch.step().await;
                self.health.report_worker(&self.model.name, outcome.as_ref().err());
                if outcome.is_err() {
                    tokio::time::sleep(SWITCH_RETRY).await;
                }
            }
        };
        let open = move |stream| Projector::open(stream, stored.clone(), project.clone());
        tokio::select! { outcome = worker.run(open, shutdown) => outcome, outcome = switching => outcome }
    }

    /// Creates the read model and stores its starting position, as [`run`](Self::run) does first.
    pub async fn prepare(&self) -> Result<()> {
        self.prepared_worker().await.map(drop)
    }

    async fn prepared_worker(&self) -> Result<Worker> {
        self.check_settings()?;
        let (database, stored, shown) = (&self.model.database, self.stored_name(), self.model.version().await?);
        if let Some(shown) = shown.filter(|shown| *shown > self.version) {
            return Err(Error::stop(
                format!("version {shown} of {} has replaced version {}", self.model.name, self.version),
                format!("Run version {shown}, or run this code as a version above it to rebuild"),
            ));
        }
        let start = match self.resumed().await? {
            Some(start) => start,
            None => self.first_start().await?,
        };
        mongo::ensure_indexes(database, &stored, self.indexes.clone()).await?;
        let worker = Worker::new(database, stored).follow(self.source.clone(), start, self.partitions);
        worker.prepare().await?;
        if shown.is_none() {
            self.switch().create_view().await?;
        }
        Ok(worker.reporting_to(&self.health, &self.replica))
    }

    fn check_settings(&self) -> Result<()> {
        let name = &self.model.name;
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let is_taken = name.starts_with("lastevent_") || [&self.source.name, &self.source.trail].contains(&name);
        if !is_plain || is_taken || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let remedy = format!("Use up to {MAX_NAME_BYTES} letters, digits, _ and -, and a name of its own");
            return Err(Error::stop(format!("a projection cannot be called {name:?}"), remedy));
        }
        crate::config::check_partitions(self.partitions).map_err(|error| error.during(name))
    }

    /// The source of a version that has run before, whose documents and checkpoints must both exist.
    async fn resumed(&self) -> Result<Option<Start>> {
        // A replica that starts at the same moment makes these in the opposite order.
        let (database, stored) = (&self.model.database, self.stored_name());
        let is_filled = !mongo::find_page(database, &stored, 1, |_| {}).await?.is_empty();
        let streams = Checkpoints::new(database).find(doc! { "worker": &stored }).await?;
        let exists = mongo::collection_info(database, &stored).await?.is_some();
        let problem = match streams.first() {
            None if is_filled => "has documents but no checkpoint",
            None => return Ok(None),
            Some(_) if !exists => "has a checkpoint but was dropped",
            Some(stream) if stream.collection != self.source.name => "was built from another collection",
            Some(stream) => {
                let place = stream.progress.trail.as_ref();
                return Ok(Some(place.map_or(Start::Baseline, |place| Start::Trail { after: place.position })));
            }
        };
        Err(Error::stop(format!("{stored} {problem}"), "Raise the projection's version to rebuild it"))
    }

    async fn first_start(&self) -> Result<Start> {
        let trail = Trail::new(&self.model.database, &self.source);
        if !matches!(self.origin, Origin::Baseline) && !self.source.audit {
            let cause = format!("{} has no audit trail to start from", self.source.name);
            return Err(Error::stop(cause, "Set audit = true for it, or start from a baseline"));
        }
        let first = match self.origin {
            Origin::Baseline => return Ok(Start::Baseline),
            Origin::Position(position) => {
                let next = trail.tip().await?.position + 1;
                if !(1..=next).contains(&position) {
                    let cause = format!("{} has no position {position}", self.source.trail);
                    return Err(Error::stop(cause, format!("Choose from 1 to {next}")));
                }
                position
            }
            Origin::Time(time) if time > Time::now() => {
                return Err(Error::stop(format!("{time} is in the future"), "Start from a time that has passed"));
            }
            Origin::Time(Time(time)) => {
                let next = trail.tip().await?.position + 1;
                let since =
                    doc! { "filter": { "recordedOn": { "$gte": time } }, "sort": { "recordedOn": 1, "_id": 1 } };
                match trail.find(1, since).await?.first() {
                    Some(stored) => trail.read(stored)?.position,
                    None => next,
                }
            }
        };
        Ok(Start::Trail { after: first - 1 })
    }

    fn stored_name(&self) -> String {
        self.model.name_of(self.version)
    }

    fn switch(&self) -> Switch {
        Switch { model: self.model.clone(), version: self.version, source: self.source.name.clone() }
    }
}
