//! Lets streams that start or recover at about the same time open one cursor.
//!
//! Cursors that part on a backlog would each scan all of it, since only those that have caught up merge.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;

const POLL: Duration = Duration::from_millis(25);

/// A stream can stay stalled for good, so the others wait for it only this long after the last arrival.
const MAX_QUIET: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Collects arrivals for as long as more are expected. Each expected one holds a token until it has arrived.
pub(super) async fn gather<T>(arrivals: &mut UnboundedReceiver<T>, expected: &TaskTracker) -> Vec<T> {
    let (mut gathered, mut is_complete) = (Vec::new(), false);
    let (began, mut last_arrival) = (Instant::now(), Instant::now());
    while !is_complete && last_arrival.elapsed() < MAX_QUIET && began.elapsed() < MAX_WAIT {
        sleep(POLL).await;
        is_complete = expected.is_empty();
        while let Ok(arrival) = arrivals.try_recv() {
            gathered.push(arrival);
            last_arrival = Instant::now();
        }
    }
    gathered
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the streams, expected after these many milliseconds, are gathered, and how long that takes.
    async fn gathering(delays: impl IntoIterator<Item = u64>) -> (usize, Duration) {
        let ((sender, mut arrivals), expected) = (tokio::sync::mpsc::unbounded_channel(), TaskTracker::new());
        for delay in delays {
            let sender = sender.clone();
            expected.spawn(async move {
                sleep(Duration::from_millis(delay)).await;
                sender.send(())
            });
        }
        let began = Instant::now();
        (gather(&mut arrivals, &expected).await.len(), began.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn slow_streams_are_waited_for_and_stalled_ones_are_not() {
        assert_eq!(gathering([]).await, (0, POLL));
        assert_eq!(gathering([10, 810, 1610]).await, (3, Duration::from_millis(1625)));
        assert_eq!(gathering([10, 60_000]).await, (1, POLL + MAX_QUIET));
        assert_eq!(gathering((1..100).map(|stream| stream * 900)).await, (5, MAX_WAIT));
    }
}
