//! Live events for someone who only looks: no lease, no checkpoint and no write.

use std::sync::Arc;

use futures_util::Stream;
use lastevent_core::{Event, Position};
use mongodb::Database;

use super::change_stream;
use super::checkpoint::{Checkpoint, Progress};
use super::cursor::Cursors;
use super::live::Live;
use crate::config::Collection;
use crate::error::{Action, Error, Result};
use crate::mongo;

/// Batches of the collection's events from now on, with no hole through outages, which are logged.
///
/// After a gap in the whole collection, such as a drop, it yields an error.
pub async fn tail(
    database: &Database,
    collection: &Arc<Collection>,
) -> Result<impl Stream<Item = Result<Vec<Event>>> + Send + Unpin + use<>> {
    let (name, now) = (collection.name.as_str(), mongo::cluster_time(database).await?.next());
    let info = mongo::collection_info(database, name).await?.filter(|info| info.keeps_images);
    let info = info.ok_or_else(|| Error::stop(format!("{name} keeps no pre-images"), "Run `lastevent setup`"))?;
    // A missing privilege shows here as one clear message.
    change_stream::open(database, &[name], now, false).await?;
    let progress = Progress { position: Position::before(now), ..Progress::default() };
    let unstored = Checkpoint::first("tail", name, info.uuid, 1, progress.clone());
    let cursors = Cursors::start(database);
    let live = Live::open(database, &cursors, collection, &unstored).await?;
    let state = Tail { live, progress, ended_by: None, _cursors: cursors };
    Ok(Box::pin(futures_util::stream::try_unfold(state, Tail::next)))
}

struct Tail {
    live: Live,
    progress: Progress,
    ended_by: Option<Error>,
    _cursors: Cursors,
}

impl Tail {
    async fn next(mut self) -> Result<Option<(Vec<Event>, Self)>> {
        let mut is_reported = false;
        loop {
            if let Some(error) = self.ended_by {
                return Err(error);
            }
            let read = self.live.read(&mut self.progress).await?;
            match (read.gap, &read.problem) {
                (Some(gap), _) => self.ended_by = Some(Error::stop(gap, "Start again to see what happens from now on")),
                (_, Some(problem)) if problem.action == Action::Stop => self.ended_by = Some(problem.clone()),
                (_, Some(problem)) if !is_reported => tracing::warn!("{problem}"),
                _ => {}
            }
            is_reported = read.problem.is_some();
            if !read.events.is_empty() {
                return Ok(Some((read.events, self)));
            }
        }
    }
}
