use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

/// How long anything may take. It is generous because only a failure waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Polls `probe` until it gives a value, and fails after [`PATIENCE`], even if the probe hangs.
/// `what` completes the sentence "waited for …".
pub async fn wait_for<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let polling = async {
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    let outcome = timeout(PATIENCE, polling).await.ok();
    outcome.with_context(|| format!("waited {PATIENCE:?} in vain for {what}"))
}

/// [`wait_for`] for tests: panics instead of returning an error.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    wait_for(what, probe).await.unwrap_or_else(|error| panic!("{error}"))
}
