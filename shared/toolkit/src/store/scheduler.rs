//! Group commit: commands that wait at the same moment share a transaction.
//!
//! An entity's commands wait while any of its earlier ones run, so they keep their order and one
//! process never collides with itself. A group that keeps colliding with other writers is set aside,
//! where it holds up only its own entities.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lastevent_core::raw::OwnedValue;
use tokio::sync::mpsc;

use super::job::Job;
use super::retry::{Place, commit};
use super::transaction::Target;

const MAX_GROUP: usize = 256;
const MAX_GROUPS_IN_LINE: usize = 4;
const MAX_WAITING: usize = 4096;

struct Scheduler {
    target: Arc<Target>,
    waiting: Vec<Job>,
    running: FuturesUnordered<BoxFuture<'static, Finished>>,
    /// How many commands each entity has running.
    busy: HashMap<OwnedValue, usize>,
    /// How many groups run that are not set aside, and how many commands they hold.
    groups_in_line: usize,
    commands_in_line: usize,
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
        groups_in_line: 0,
        commands_in_line: 0,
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

    /// A transaction costs as much as many commands, so one starts beside others only if it is as
    /// large as they are together, or full.
    fn next_group(&mut self) -> Option<Vec<Job>> {
        let wanted = self.commands_in_line.clamp(1, MAX_GROUP);
        let is_free = |job: &Job| !self.busy.contains_key(&job.id);
        let is_due = self.groups_in_line < MAX_GROUPS_IN_LINE
            && self.waiting.len() >= wanted
            && self.waiting.iter().filter(|job| is_free(job)).nth(wanted - 1).is_some();
        is_due.then(|| self.waiting.extract_if(.., |job| is_free(job)).take(MAX_GROUP).collect())
    }

    fn start(&mut self, group: Vec<Job>, place: Place) {
        let entities: Vec<_> = group.iter().map(|job| job.id.clone()).collect();
        entities.iter().for_each(|id| *self.busy.entry(id.clone()).or_default() += 1);
        if place == Place::InLine {
            self.groups_in_line += 1;
            self.commands_in_line += group.len();
        }
        // A task of its own, so that groups decide on different cores. If it panics, its callers hear of it.
        let parts = tokio::spawn(commit(self.target.clone(), group, place)).map(Result::unwrap_or_default);
        self.running.push(parts.map(move |parts| Finished { place, entities, parts }).boxed());
    }

    fn settle(&mut self, Finished { place, entities, parts }: Finished) {
        if place == Place::InLine {
            self.groups_in_line -= 1;
            self.commands_in_line -= entities.len();
        }
        for id in entities {
            self.busy.entry(id).and_modify(|count| *count -= 1);
        }
        self.busy.retain(|_, count| *count > 0);
        parts.into_iter().for_each(|part| self.start(part, Place::Aside));
    }
}
