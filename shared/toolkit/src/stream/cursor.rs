//! Change stream cursors, shared by as many streams as keep pace with one another.
//!
//! Streams skip what they have handled, which makes reopening safe at any moment: after an error,
//! to leave a stalled stream behind, or to merge cursors that have caught up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use lastevent_core::raw::Value;
use lastevent_core::{ClusterTime, Gap};
use mongodb::Database;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::change_stream::{self, BATCH_SIZE, Fragments};
use super::gathering::gather;
use super::oplog::Oplog;
use crate::error::{Action, Error, Result};
use crate::mongo::{self, Raw, watched_for};

const MERGE_INTERVAL: Duration = Duration::from_secs(2);

/// How long one stream may hold up the others before it is left to catch up alone.
const MAX_HOLD_UP: Duration = Duration::from_millis(500);

/// How often a stream without changes hears that time has moved on.
const IDLE_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// One reply's changes for one collection.
pub(super) struct Delivery {
    /// The first from a new cursor, which may repeat changes.
    pub reopened: bool,
    pub changes: Vec<Raw>,
    /// No change before this time is still to come.
    pub frontier: ClusterTime,
}

struct Subscriber {
    collection: String,
    from: ClusterTime,
    sender: mpsc::Sender<Result<Delivery>>,
    reopened: bool,
    last_delivery: Instant,
    /// Set after an error that retrying does not mend, which must not hold up other collections.
    is_isolated: bool,
    /// How long to wait for a reply. The server is silent while it scans the oplog for a batch, however
    /// long that takes, so this doubles each time it runs out, until the cursor has caught up.
    patience: Duration,
}

/// A process's cursors. They close when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Cursors {
    waiting: mpsc::UnboundedSender<Vec<Subscriber>>,
    expected: TaskTracker,
    _dispatcher: Arc<AbortOnDropHandle<()>>,
}

impl Cursors {
    pub fn start(database: &Database) -> Self {
        let (waiting, arrivals) = mpsc::unbounded_channel();
        let (expected, merge) = (TaskTracker::new(), watch::Sender::new(()));
        let shared = Shared { database: database.clone(), waiting: waiting.clone(), expected: expected.clone(), merge };
        Self {
            waiting,
            expected,
            _dispatcher: Arc::new(AbortOnDropHandle::new(tokio::spawn(shared.dispatch(arrivals)))),
        }
    }

    /// Says, until the token is dropped, that a stream is about to subscribe.
    pub fn expect(&self) -> TaskTrackerToken {
        self.expected.token()
    }

    /// The collection's changes from `from` on. An error is a report, and deliveries go on after
    /// it, unless it is a gap.
    pub fn subscribe(&self, collection: &str, from: ClusterTime) -> mpsc::Receiver<Result<Delivery>> {
        // One reply waits while another is handled: enough to overlap them, and a bound on memory.
        let (sender, receiver) = mpsc::channel(1);
        let collection = collection.into();
        _ = self.waiting.send(vec![Subscriber {
            collection,
            from,
            sender,
            reopened: true,
            last_delivery: Instant::now(),
            is_isolated: false,
            patience: mongo::PATIENCE,
        }]);
        receiver
    }
}

#[derive(Clone)]
struct Shared {
    database: Database,
    waiting: mpsc::UnboundedSender<Vec<Subscriber>>,
    /// Each stream that is opening or stalled holds a token.
    expected: TaskTracker,
    /// Each cursor that has caught up holds a receiver.
    merge: watch::Sender<()>,
}

impl Shared {
    async fn dispatch(self, mut arrivals: mpsc::UnboundedReceiver<Vec<Subscriber>>) {
        let (mut readers, mut merges) = (tokio::task::JoinSet::new(), tokio::time::interval(MERGE_INTERVAL));
        loop {
            tokio::select! {
                Some(mut subscribers) = arrivals.recv() => {
                    subscribers.extend(gather(&mut arrivals, &self.expected).await.into_iter().flatten());
                    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
                    for subscriber in subscribers {
                        groups.entry(subscriber.is_isolated.then(|| subscriber.collection.clone())).or_default().push(subscriber);
                    }
                    for group in groups.into_values() {
                        readers.spawn(self.clone().serve(group));
                    }
                }
                _ = merges.tick() => if self.merge.receiver_count() > 1 {
                    self.merge.send_replace(());
                },
                Some(_) = readers.join_next() => {}
            }
        }
    }

    /// Reads one cursor for the group, then hands the group back to wait for another.
    async fn serve(self, mut group: Vec<Subscriber>) {
        let Some(oldest) = group.iter().map(|subscriber| subscriber.from).min() else { return };
        if let Err(error) = self.read(&mut group, oldest).await {
            if error.is_silence() {
                let doubled = patience_of(&group) * 2;
                group.iter_mut().for_each(|subscriber| subscriber.patience = doubled);
            }
            if error.gap().is_some() {
                // Only those furthest behind are known to have lost history.
                let oldest = group.iter().map(|subscriber| subscriber.from).min();
                for lost in group.extract_if(.., |subscriber| Some(subscriber.from) == oldest) {
                    let error = error.clone();
                    tokio::spawn(async move { lost.sender.send(Err(error)).await });
                }
            } else if error.action == Action::Stop && !group.iter().all(|subscriber| subscriber.is_isolated) {
                group.iter_mut().for_each(|subscriber| subscriber.is_isolated = true);
            } else {
                group.iter().for_each(|subscriber| _ = subscriber.sender.try_send(Err(error.clone())));
                sleep(RETRY_PAUSE).await;
            }
        }
        group.retain(|subscriber| !subscriber.sender.is_closed());
        if !group.is_empty() {
            _ = self.waiting.send(group);
        }
    }

    async fn read(&self, group: &mut Vec<Subscriber>, from: ClusterTime) -> Result<()> {
        group.iter_mut().for_each(|subscriber| subscriber.reopened = true);
        let mut names: Vec<_> = group.iter().map(|subscriber| subscriber.collection.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let is_isolated = group.iter().any(|subscriber| subscriber.is_isolated);
        let mut cursor =
            watched_for(patience_of(group), change_stream::open(&self.database, &names, from, is_isolated)).await?;
        // The server itself does not object if its oplog goes back to the founding of the set, as after a restore.
        if Oplog::oldest(self.database.client()).await.is_some_and(|oldest| oldest > from) {
            return Err(Error::broken(Gap::HistoryLost));
        }
        let (mut fragments, mut merge) = (Fragments::default(), None::<watch::Receiver<()>>);
        while !group.is_empty() {
            let reply = tokio::select! {
                reply = watched_for(patience_of(group), async { cursor.next().await.transpose() }) => reply?,
                Some(_) = async { merge.as_mut()?.changed().await.ok() } => return Ok(()),
            };
            // The server ends a cursor after a drop or a rename, whose streams have been told.
            let Some(reply) = reply.map(Raw::from_batch) else { break };
            let documents = reply.cursor_documents();
            let is_full = documents.len() == BATCH_SIZE as usize || reply.as_bytes().len() > mongo::COMMAND_BYTES / 2;
            if !is_full {
                group.iter_mut().for_each(|subscriber| subscriber.patience = mongo::PATIENCE);
            }
            merge = (!is_full && !is_isolated).then(|| merge.unwrap_or_else(|| self.merge.subscribe()));
            let token = reply.value().get("cursor").and_then(|cursor| cursor.get("postBatchResumeToken"));
            let frontier = token.and_then(ClusterTime::from_resume_token).unwrap_or(from);
            let changes = documents.into_iter().filter_map(|document| fragments.join(document)).collect();
            self.deliver(group, changes, frontier).await;
        }
        Ok(())
    }

    async fn deliver(&self, group: &mut Vec<Subscriber>, changes: Vec<Raw>, frontier: ClusterTime) {
        let (mut by_collection, mut for_all): (HashMap<&[u8], Vec<Raw>>, _) = (HashMap::default(), Vec::new());
        for change in &changes {
            let collection_in = |key| change.value().get(key)?.get("coll")?.as_text();
            let is_rename = change.value().get("operationType").and_then(Value::as_str) == Some("rename");
            match collection_in("ns") {
                Some(name) => by_collection.entry(name).or_default().push(change.clone()),
                None => for_all.push(change.clone()),
            }
            if is_rename && let Some(target) = collection_in("to") {
                by_collection.entry(target).or_default().push(change.clone());
            }
        }
        let is_shared = group.len() > 1;
        for mut subscriber in std::mem::take(group) {
            let changes =
                [by_collection.get(subscriber.collection.as_bytes()).map_or(&[][..], Vec::as_slice), &for_all].concat();
            let is_idle = changes.is_empty();
            if is_idle && (subscriber.last_delivery.elapsed() < IDLE_INTERVAL || subscriber.sender.capacity() == 0) {
                group.push(subscriber);
                continue;
            }
            let sending = subscriber.sender.send(Ok(Delivery { reopened: subscriber.reopened, changes, frontier }));
            match timeout(if is_shared { MAX_HOLD_UP } else { mongo::PATIENCE }, sending).await {
                Ok(Ok(())) => {
                    (subscriber.from, subscriber.reopened) = (subscriber.from.max(frontier), false);
                    subscriber.last_delivery = Instant::now();
                    group.push(subscriber);
                }
                Ok(Err(_unsubscribed)) => {}
                Err(_stalled) => self.return_when_ready(subscriber),
            }
        }
    }

    fn return_when_ready(&self, subscriber: Subscriber) {
        let (waiting, expected) = (self.waiting.clone(), self.expected.token());
        tokio::spawn(async move {
            if subscriber.sender.reserve().await.is_ok() {
                _ = waiting.send(vec![subscriber]);
            }
            drop(expected);
        });
    }
}

fn patience_of(group: &[Subscriber]) -> Duration {
    group.iter().map(|subscriber| subscriber.patience).max().unwrap_or(mongo::PATIENCE)
}
