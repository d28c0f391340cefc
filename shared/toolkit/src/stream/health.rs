//! What a process knows about its own streams, for probes, metrics and `status`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bson::DateTime;
use lastevent_core::{ClusterTime, Event, Operation};
use metrics::{Label, counter, gauge};

use super::checkpoint::Progress;
use crate::error::{Action, Error, Result, retry_delays};

/// A process's readiness and current problems. Clones share them.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_ready: bool,
    /// By stream, or by worker for what concerns all its streams.
    problems: BTreeMap<String, String>,
    owned: BTreeMap<String, Owned>,
}

struct Owned {
    labels: Vec<Label>,
    time: Option<ClusterTime>,
}

impl Health {
    /// A worker is ready once its starting positions are stored: nothing written later is missed.
    pub fn is_ready(&self) -> bool {
        self.state().is_ready
    }

    pub fn set_ready(&self) {
        self.state().is_ready = true;
    }

    /// Why streams do not move, by stream or worker.
    pub fn problems(&self) -> BTreeMap<String, String> {
        self.state().problems.clone()
    }

    /// The streams that this process owns.
    pub fn streams(&self) -> Vec<String> {
        self.state().owned.keys().cloned().collect()
    }

    /// Runs a start-up step until it succeeds, reporting outages. An error that needs an operator ends it.
    pub async fn outlast_outages<T, F: Future<Output = Result<T>>>(&self, work: impl Fn() -> F) -> Result<T> {
        let mut delays = retry_delays();
        loop {
            match work().await {
                Err(error) if error.action == Action::Retry => self.report("start", Some(&error)),
                outcome => return outcome.inspect(|_| self.report("start", None)),
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
    }

    pub(super) fn problem_of(&self, stream: &str) -> Option<String> {
        self.state().problems.get(stream).cloned()
    }

    pub(crate) fn report_worker(&self, worker: &str, error: Option<&Error>) {
        gauge!("lastevent_worker_stalled", "worker" => worker.to_owned()).set(u8::from(error.is_some()));
        self.report(worker, error);
    }

    /// Called on a timer, so that the lag of a stuck stream keeps growing.
    pub(super) fn update_lag(&self) {
        for owned in self.state().owned.values() {
            if let Some(time) = owned.time {
                let lag = DateTime::now().saturating_duration_since(time.date());
                gauge!("lastevent_lag_seconds", owned.labels.clone()).set(lag.as_secs() as f64);
            }
        }
    }

    pub(super) fn track(&self, worker: &str, collection: &str, stream: &str) -> Tracker {
        let labels = [("worker", worker), ("collection", collection), ("stream", stream)];
        let labels = labels.map(|(key, value)| Label::new(key, value.to_owned())).to_vec();
        self.state().owned.insert(stream.into(), Owned { labels: labels.clone(), time: None });
        let tracker = Tracker { health: self.clone(), stream: stream.into(), labels };
        gauge!("lastevent_stream_owned", tracker.labels.clone()).set(1);
        // Counters start at zero, so that alerts see their first increase.
        tracker.handled(&[], &Progress::default());
        tracker.set_problem_gauges(None);
        tracker
    }

    /// Logs only what is new, so that an outage is one line and not one per attempt.
    fn report(&self, name: &str, error: Option<&Error>) {
        let problems = &mut self.state().problems;
        match error.map(Error::to_string) {
            Some(problem) if problems.get(name) != Some(&problem) => {
                tracing::warn!(stream = name, "{problem}");
                problems.insert(name.into(), problem);
            }
            None if problems.remove(name).is_some() => tracing::info!(stream = name, "recovered"),
            _ => {}
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One owned stream's part of [`Health`], withdrawn on drop.
pub(super) struct Tracker {
    health: Health,
    stream: String,
    labels: Vec<Label>,
}

impl Tracker {
    pub fn report(&self, error: Option<&Error>) {
        if error.is_some() || self.health.problem_of(&self.stream).is_some() {
            self.set_problem_gauges(error);
            self.health.report(&self.stream, error);
        }
    }

    pub fn handled(&self, events: &[Event], progress: &Progress) {
        let count = |name, matches: fn(&Event) -> bool| {
            counter!(name, self.labels.clone()).increment(events.iter().filter(|event| matches(event)).count() as u64);
        };
        count("lastevent_events_total", |_| true);
        count("lastevent_unattributed_total", |event| event.event_type == Event::UNATTRIBUTED);
        count("lastevent_gaps_total", |event| event.operation == Operation::Gap);
        let remaining = progress.baseline.as_ref().map_or(0, |baseline| (baseline.total - baseline.done).max(1));
        gauge!("lastevent_baseline_remaining_documents", self.labels.clone()).set(remaining as f64);
        if let Some(owned) = self.health.state().owned.get_mut(&self.stream) {
            owned.time = Some(progress.position.time).filter(|time| *time != ClusterTime::default());
        }
    }

    fn set_problem_gauges(&self, error: Option<&Error>) {
        gauge!("lastevent_stream_stalled", self.labels.clone()).set(u8::from(error.is_some()));
        gauge!("lastevent_stream_stopped", self.labels.clone())
            .set(u8::from(error.is_some_and(|error| error.action == Action::Stop)));
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let mut state = self.health.state();
        state.owned.remove(&self.stream);
        state.problems.remove(&self.stream);
        self.set_problem_gauges(None);
        for name in ["lastevent_stream_owned", "lastevent_lag_seconds", "lastevent_baseline_remaining_documents"] {
            gauge!(name, self.labels.clone()).set(0);
        }
    }
}
