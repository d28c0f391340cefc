//! Group commit: commands that wait at the same moment share a transaction.
//!
//! An entity always takes the same lane, so one process never collides with itself. A group that keeps
//! colliding with other writers is set aside in halves, so that one locked entity does not hold up the
//! rest. Its entities' later commands wait for it, since more attempts would only add to the collisions.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lastevent_core::raw::OwnedValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::job::Job;
use super::transaction::{Setback, Target};
use crate::error::Error;
use crate::mongo::code::WRITE_CONFLICT;

const MAX_GROUP: usize = 256;
const MAX_WAITING: usize = 4096;

/// After this many failed attempts, a collision splits the group. Each half has half as many left.
const MAX_COLLISIONS: u32 = 6;

struct Lane {
    target: Arc<Target>,
    waiting: Vec<Job>,
    /// The group that holds the lane, if any, and those set aside.
    running: FuturesUnordered<BoxFuture<'static, Finished>>,
    is_held: bool,
    /// How many commands each entity has in groups set aside.
    aside: HashMap<OwnedValue, usize>,
}

struct Finished {
    /// The group's entities, if it ran aside.
    aside: Option<Vec<OwnedValue>>,
    /// Its commands that have to go on in smaller groups.
    parts: Vec<Vec<Job>>,
}

pub(super) fn spawn(target: Arc<Target>) -> mpsc::Sender<Job> {
    let (sender, receiver) = mpsc::channel(MAX_WAITING);
    let running = FuturesUnordered::new();
    tokio::spawn(
        Lane { target, waiting: Vec::new(), running, is_held: false, aside: HashMap::default() }.run(receiver),
    );
    sender
}

impl Lane {
    async fn run(mut self, mut receiver: mpsc::Receiver<Job>) {
        loop {
            if !self.is_held {
                let room = MAX_WAITING.saturating_sub(self.waiting.len());
                self.waiting.extend(std::iter::from_fn(|| receiver.try_recv().ok()).take(room));
                self.start_next_group();
            }
            tokio::select! {
                Some(job) = receiver.recv(), if !self.is_held && self.waiting.len() < MAX_WAITING => self.waiting.push(job),
                Some(finished) = self.running.next() => self.settle(finished),
                else => return,
            }
        }
    }

    fn start_next_group(&mut self) {
        let is_free = |job: &mut Job| !self.aside.contains_key(&job.id);
        let group: Vec<_> = self.waiting.extract_if(.., is_free).take(MAX_GROUP).collect();
        if !group.is_empty() {
            self.is_held = true;
            self.start(group, None);
        }
    }

    fn start(&mut self, group: Vec<Job>, aside: Option<Vec<OwnedValue>>) {
        let parts = commit(self.target.clone(), group, aside.is_none());
        self.running.push(parts.map(|parts| Finished { aside, parts }).boxed());
    }

    fn settle(&mut self, Finished { aside, parts }: Finished) {
        self.is_held &= aside.is_some();
        for id in aside.into_iter().flatten() {
            self.aside.entry(id).and_modify(|count| *count -= 1);
        }
        self.aside.retain(|_, count| *count > 0);
        for part in parts {
            part.iter().for_each(|job| *self.aside.entry(job.id.clone()).or_default() += 1);
            let ids = part.iter().map(|job| job.id.clone()).collect();
            self.start(part, Some(ids));
        }
    }
}

/// Runs the jobs until each has its reply, or is returned in a group to be set aside.
async fn commit(target: Arc<Target>, mut jobs: Vec<Job>, holds_lane: bool) -> Vec<Vec<Job>> {
    let (mut reads_receipts, mut parts) = (false, Vec::new());
    let mut failures = if holds_lane { 0 } else { MAX_COLLISIONS / 2 };
    while !jobs.is_empty() {
        match target.attempt(&mut jobs, reads_receipts).await {
            Ok(replies) => {
                for (job, reply) in std::mem::take(&mut jobs).into_iter().zip(replies) {
                    match reply {
                        Some(reply) => job.finish(reply),
                        None => jobs.push(job),
                    }
                }
            }
            Err(Setback::KeySpent) => reads_receipts = true,
            // Its write may have clashed only with another in this group, which never committed.
            Err(Setback::Rejected { job, .. }) if jobs.len() > 1 => parts.push(vec![jobs.remove(job)]),
            Err(Setback::Rejected { error, .. }) if jobs[0].key.is_some() && error.is_final() => {
                jobs[0].rejection = Some(error)
            }
            Err(Setback::Rejected { error, .. }) => jobs.remove(0).finish(Err(error)),
            Err(Setback::Failed(error)) => fail(jobs.drain(..), &error),
            Err(Setback::Transient(error)) => {
                // A caller who has given up sends the command again, and the copies would pile up.
                fail(jobs.extract_if(.., |job| job.deadline < Instant::now() || job.is_abandoned()), &error);
                failures += 1;
                sleep(Duration::from_micros(rand::random_range(0..500 << failures.min(11)))).await;
                if error.server_code() == Some(WRITE_CONFLICT) {
                    metrics::counter!("lastevent_write_conflicts_total", "collection" => target.collection)
                        .increment(1);
                    if failures >= MAX_COLLISIONS {
                        let half = take_half(&mut jobs);
                        if holds_lane || !half.is_empty() {
                            parts.extend([half, std::mem::take(&mut jobs)].into_iter().filter(|part| !part.is_empty()));
                        }
                    }
                }
            }
        }
    }
    parts
}

/// Removes the commands of half the entities: none, if there is only one.
fn take_half(jobs: &mut Vec<Job>) -> Vec<Job> {
    let entities: HashSet<_> = jobs.iter().map(|job| &job.id).collect();
    let half: HashSet<OwnedValue> = entities.iter().take(entities.len() / 2).map(|id| (*id).clone()).collect();
    jobs.extract_if(.., |job| half.contains(&job.id)).collect()
}

fn fail(jobs: impl Iterator<Item = Job>, error: &Error) {
    jobs.for_each(|job| job.finish(Err(error.clone().into())));
}
