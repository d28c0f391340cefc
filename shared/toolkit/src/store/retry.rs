//! Runs one group of commands again and again, until each has its reply or has to go on in a smaller group.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use lastevent_core::raw::OwnedValue;
use tokio::time::{Instant, sleep};

use super::job::Job;
use super::transaction::{Setback, Target};
use crate::error::Error;
use crate::mongo::code::WRITE_CONFLICT;

/// After this many failed attempts, a collision splits the group. Each half has half as many left.
const MAX_COLLISIONS: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Other entities' commands may be waiting for this group.
    InLine,
    Aside,
}

/// Returns the groups to be set aside.
pub(super) async fn commit(target: Arc<Target>, mut jobs: Vec<Job>, place: Place) -> Vec<Vec<Job>> {
    let (mut reads_receipts, mut parts) = (false, Vec::new());
    let mut failures = if place == Place::InLine { 0 } else { MAX_COLLISIONS / 2 };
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
                        if place == Place::InLine || !half.is_empty() {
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
