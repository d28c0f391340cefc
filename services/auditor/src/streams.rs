//! Waiting for a collection's streams.

use std::time::{Duration, Instant};

use lastevent::Result;
use lastevent::bson::Document;
use lastevent::mongodb::Database;
use lastevent::stream::{Checkpoint, Checkpoints};

const POLL: Duration = Duration::from_millis(100);

/// When a wait is long enough to tell the user about.
const QUIET_WAIT: Duration = Duration::from_secs(3);

/// Waits until no matching stream is behind, and returns those that still are after `timeout`.
///
/// A stream that a gap has stopped is never behind: `resync` starts it from the present.
pub(crate) async fn wait_for(
    database: &Database,
    filter: Document,
    timeout: Duration,
    is_behind: impl Fn(&Checkpoint) -> bool,
) -> Result<Vec<Checkpoint>> {
    let (started, mut has_told) = (Instant::now(), false);
    loop {
        let mut streams = Checkpoints::new(database).find(filter.clone()).await?;
        streams.retain(|stream| stream.stopped.is_none() && is_behind(stream));
        if streams.is_empty() || started.elapsed() >= timeout {
            return Ok(streams);
        }
        if !has_told && started.elapsed() > QUIET_WAIT {
            tracing::info!(streams = names(&streams), timeout_s = timeout.as_secs(), "waiting for streams to catch up");
            has_told = true;
        }
        tokio::time::sleep(POLL).await;
    }
}

pub(crate) fn names(streams: &[Checkpoint]) -> String {
    streams.iter().map(|stream| stream.stream.as_str()).collect::<Vec<_>>().join(", ")
}
