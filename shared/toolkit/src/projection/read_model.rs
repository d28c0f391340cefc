//! A read model as its readers see it: a view on the collection of one version.

use std::time::Duration;

use bson::doc;
use futures_util::TryStreamExt;
use lastevent_core::raw::OwnedValue;
use mongodb::{Collection, Database};

use super::ConsistencyToken;
use crate::error::{Action, Error, Result};
use crate::mongo::{self, watched};
use crate::store::Entity;
use crate::stream::Checkpoints;

const FIRST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_millis(100);

/// The reading side of a [`Projection`](super::Projection), usable in any process.
#[derive(Clone, Debug)]
pub struct ReadModel {
    pub(super) database: Database,
    pub(super) name: String,
}

impl ReadModel {
    pub fn new(database: &Database, name: impl Into<String>) -> Self {
        Self { database: database.clone(), name: name.into() }
    }

    /// The view to query. It follows the switch to a new version.
    pub fn collection<T: Send + Sync>(&self) -> Collection<T> {
        self.database.collection(&self.name)
    }

    /// The version that readers see; `None` until a projection has started.
    pub async fn version(&self) -> Result<Option<u32>> {
        let by_name = self.database.list_collections().filter(doc! { "name": &self.name });
        let Some(found) = watched(async { by_name.await?.try_next().await }).await? else { return Ok(None) };
        let version = found.options.view_on.and_then(|stored| self.version_in(&stored));
        version.map(Some).ok_or_else(|| {
            Error::stop(format!("{} exists and is not a read model", self.name), "Give the projection another name")
        })
    }

    /// Waits until the read model shows a command on an `E`, given as `&outcome` or as its token.
    ///
    /// Returns the collection that has seen it, or `None` if none has by the deadline. Read that
    /// one: the view may switch at any moment to a version that is a little further behind.
    pub async fn wait_for<E: Entity, T: Send + Sync>(
        &self,
        command: impl Into<ConsistencyToken>,
        deadline: Duration,
    ) -> Result<Option<Collection<T>>> {
        let token = command.into();
        let entity_id = E::parse_id(&token.entity_id).and_then(|id| OwnedValue::try_from(id).ok());
        let polling = async {
            let mut pause = FIRST_POLL;
            loop {
                match self.seen_in(E::COLLECTION, entity_id.as_ref(), &token).await {
                    Ok(Some(name)) => return Ok(mongo::durable(&self.database, &name)),
                    Err(error) if error.action != Action::Retry => return Err(error),
                    _ => tokio::time::sleep(pause).await,
                }
                pause = SLOWEST_POLL.min(pause * 3 / 2);
            }
        };
        tokio::time::timeout(deadline, polling).await.ok().transpose()
    }

    async fn seen_in(&self, source: &str, id: Option<&OwnedValue>, token: &ConsistencyToken) -> Result<Option<String>> {
        let Some(name) = self.version().await?.map(|version| self.name_of(version)) else { return Ok(None) };
        let mut streams = Checkpoints::new(&self.database).find(doc! { "worker": &name, "collection": source }).await?;
        streams.retain(|stream| id.is_none_or(|id| stream.covers(id.value())));
        Ok((!streams.is_empty() && streams.iter().all(|stream| token.is_seen_by(stream))).then_some(name))
    }

    /// The name of a version's collection, and of the worker that fills it.
    pub(super) fn name_of(&self, version: u32) -> String {
        format!("{}.v{version}", self.name)
    }

    pub(super) fn version_in(&self, collection: &str) -> Option<u32> {
        collection.strip_prefix(&self.name)?.strip_prefix(".v")?.parse().ok()
    }
}
