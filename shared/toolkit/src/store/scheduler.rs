//! Group commit: commands that wait at the same moment share a transaction.
//!
//! An entity's commands wait while any of its earlier ones run, so they keep their order and one
//! process never collides with itself. A group that keeps colliding with other writers is set aside,
//! where it holds up only its own entities.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lastevent_core::raw::OwnedValue;
use tokio::sync::mpsc;

use super::job::Job;
use super::line::{Line, MAX_GROUP};
use super::retry::{Place, commit};
use super::transaction::Target;

const MAX_WAITING: usize = 4096;

struct Scheduler {
    target: Arc<Target>,
    waiting: Vec<Job>,
    running: FuturesUnordered<BoxFuture<'static, Finished>>,
    /// How many commands each entity has running.
    busy: HashMap<OwnedValue, usize>,
    line: Line,
}

struct Finished {
    place: Place,
    /// One for each of the group's commands.
    entities: Vec<OwnedValue>,
    /// Its commands that have to go on in smaller groups.
    parts: Vec<Vec<Job>>,
}

pub(super) fn spawn(target: Arc<Target>) -> mpsc::Sender<Job> {
    let (sender, receiver) = mpsc::channel(MAX_WAITING);
    let scheduler = Scheduler {
        target,
        waiting: Vec::new(),
        running: FuturesUnordered::new(),
        busy: HashMap::default(),
        line: Line::default(),
    };
    tokio::spawn(scheduler.run(receiver));
    sender
}

impl Scheduler {
    async fn run(mut self, mut receiver: mpsc::Receiver<Job>) {
        loop {
            let room = MAX_WAITING - self.waiting.len();
            tokio::select! {
                1.. = receiver.recv_many(&mut self.waiting, room) => {}
                Some(finished) = self.running.next() => self.settle(finished),
                else => return,
            }
            while let Some(group) = self.next_group() {
                self.start(group, Place::InLine);
            }
        }
    }

    fn next_group(&mut self) -> Option<Vec<Job>> {
        if self.line.is_full() {
            return None;
        }
        let (allowed, mut entities) = (self.line.next_group(self.ready())?, HashSet::default());
        // An entity brings all its commands: one left behind could not run beside this group anyway.
        let joins = |job: &mut Job| {
            entities.contains(&job.id)
                || entities.len() < allowed && !self.busy.contains_key(&job.id) && entities.insert(job.id.clone())
        };
        Some(self.waiting.extract_if(.., joins).take(MAX_GROUP).collect())
    }

    fn ready(&self) -> usize {
        self.waiting.iter().filter(|job| !self.busy.contains_key(&job.id)).count()
    }

    fn start(&mut self, group: Vec<Job>, place: Place) {
        let entities: Vec<_> = group.iter().map(|job| job.id.clone()).collect();
        entities.iter().for_each(|id| *self.busy.entry(id.clone()).or_default() += 1);
        if place == Place::InLine {
            self.line.enter(group.len());
        }
        // A task of its own, so that groups decide on different cores. If it panics, its callers hear of it.
        let parts = tokio::spawn(commit(self.target.clone(), group, place)).map(Result::unwrap_or_default);
        self.running.push(parts.map(move |parts| Finished { place, entities, parts }).boxed());
    }

    fn settle(&mut self, Finished { place, entities, parts }: Finished) {
        if place == Place::InLine {
            self.line.leave(entities.len(), self.ready());
        }
        for id in entities {
            self.busy.entry(id).and_modify(|count| *count -= 1);
        }
        self.busy.retain(|_, count| *count > 0);
        parts.into_iter().for_each(|part| self.start(part, Place::Aside));
    }
}
