//! Group commit: commands that wait at the same moment share a transaction.
//!
//! An entity always takes the same lane, so one process never collides with itself.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::job::Job;
use super::transaction::{Setback, Target};
use crate::error::Error;

const MAX_GROUP: usize = 256;
const MAX_WAITING: usize = 4096;

/// After this many collisions a group splits, so that one locked entity does not hold up the rest.
const MAX_COLLISIONS: u32 = 6;
const WRITE_CONFLICT: i32 = 112;

pub(super) fn spawn(target: Arc<Target>) -> mpsc::Sender<Job> {
    let (sender, mut receiver) = mpsc::channel(MAX_WAITING);
    tokio::spawn(async move {
        let mut jobs = Vec::new();
        while receiver.recv_many(&mut jobs, MAX_GROUP).await > 0 {
            commit(target.clone(), std::mem::take(&mut jobs), true).await;
        }
    });
    sender
}

/// Runs the jobs until each has its reply, or has been handed to a task of its own.
fn commit(target: Arc<Target>, mut jobs: Vec<Job>, holds_lane: bool) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        let (mut reads_receipts, mut failures, mut suspects) = (false, 0, Vec::new());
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
                Err(Setback::Rejected { job, .. }) if jobs.len() > 1 => suspects.push(jobs.remove(job)),
                Err(Setback::Rejected { error, .. }) if jobs[0].key.is_some() && error.is_final() => {
                    jobs[0].rejection = Some(error)
                }
                Err(Setback::Rejected { error, .. }) => jobs.remove(0).finish(Err(error)),
                Err(Setback::Failed(error)) => fail(jobs.drain(..), &error),
                Err(Setback::Transient(error)) => {
                    fail(jobs.extract_if(.., |job| job.deadline < Instant::now()), &error);
                    failures += 1;
                    if error.server_code() == Some(WRITE_CONFLICT) {
                        metrics::counter!("lastevent_write_conflicts_total", "collection" => target.collection)
                            .increment(1);
                        if holds_lane && failures >= MAX_COLLISIONS {
                            split_by_entity(&target, &mut jobs);
                        }
                    }
                    sleep(Duration::from_micros(rand::random_range(0..500 << failures.min(9)))).await;
                }
            }
        }
        for suspect in suspects {
            tokio::spawn(commit(target.clone(), vec![suspect], false));
        }
    })
}

fn split_by_entity(target: &Arc<Target>, jobs: &mut Vec<Job>) {
    while let Some(id) = jobs.first().map(|job| job.id.clone()) {
        tokio::spawn(commit(target.clone(), jobs.extract_if(.., |job| job.id == id).collect(), false));
    }
}

fn fail(jobs: impl Iterator<Item = Job>, error: &Error) {
    jobs.for_each(|job| job.finish(Err(error.clone().into())));
}
