//! The handler that appends each event to the trail exactly once.
//!
//! The trail runs ahead of the checkpoint. The checkpoint's note says where the trail stood, so
//! the entries after that are the events that will come a second time.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use lastevent::bson::{Document, doc};
use lastevent::core::raw::OwnedValue;
use lastevent::core::{ClusterTime, EventId, Gap};
use lastevent::stream::{Batch, Handler, Stream};
use lastevent::trail::Tip;
use lastevent::{Error, Event, Operation, Result, Trail};

use crate::{record, vanished};

const VANISHED_PER_APPEND: usize = 2000;

pub(crate) struct Auditor {
    stream: Stream,
    trail: Trail,
    /// The last entry that this handler has seen.
    tip: Tip,
    /// The entry of the last event handled, which goes into the note.
    handled: Tip,
    /// Entries after `handled`, by their events.
    ahead: HashMap<EventId, Tip>,
    /// Entities that an interrupted baseline has covered. Read again, they would get other ids.
    baselined: HashSet<OwnedValue>,
    /// The time of the latest change among the entries that others wrote.
    latest_change: ClusterTime,
}

impl Auditor {
    pub async fn open(stream: Stream) -> Result<Self> {
        let trail = Trail::new(&stream.database, &stream.collection);
        let handled = match &stream.note {
            Some(note) => noted_tip(&trail, note).await?,
            None => begin(&trail, &stream).await?,
        };
        Ok(Self {
            stream,
            trail,
            tip: handled,
            handled,
            ahead: HashMap::default(),
            baselined: HashSet::default(),
            latest_change: ClusterTime::default(),
        })
    }

    /// Learns of entries that this handler has not seen stored: an earlier owner's, an erasure,
    /// or its own from an append that reported failure.
    async fn catch_up(&mut self) -> Result<()> {
        let actual = self.trail.tip().await?;
        if actual == self.tip {
            return Ok(());
        }
        if actual.position <= self.tip.position {
            // The trail was replaced. Opening again compares it with the checkpoint.
            return Err(Error::superseded());
        }
        let mut pages = self.trail.scan(self.tip.position, doc! {});
        while let Some(page) = pages.try_next().await? {
            for stored in page {
                let entry = self.trail.read(&stored)?;
                self.tip = Tip { position: entry.position, hash: entry.seal.hash };
                self.ahead.insert(entry.event.id, self.tip);
                match entry.event.operation {
                    Operation::Baseline => _ = self.baselined.insert(entry.event.entity_id),
                    Operation::Insert | Operation::Update | Operation::Delete => {
                        self.latest_change = self.latest_change.max(entry.event.sequence.time);
                    }
                    _ => {}
                }
            }
        }
        self.stream.ensure_owned().await
    }

    async fn append(&mut self, events: &[&Event]) -> Result<()> {
        if !events.is_empty() {
            self.tip = self.trail.append(self.tip, events).await?;
            self.handled = self.tip;
            self.ahead = HashMap::default();
        }
        Ok(())
    }

    /// Records the entities that existed before a gap and that the baseline did not find.
    async fn mark_vanished(&mut self, time: ClusterTime) -> Result<()> {
        let mut batches = std::pin::pin!(
            vanished::markers(&self.trail, &self.stream.collection.rules, time).await?.try_chunks(VANISHED_PER_APPEND)
        );
        while let Some(markers) = batches.try_next().await.map_err(|chunk| chunk.1)? {
            self.append(&markers.iter().collect::<Vec<_>>()).await?;
        }
        Ok(())
    }
}

impl Handler for Auditor {
    async fn handle(&mut self, batch: Batch<'_>) -> Result<()> {
        self.catch_up().await?;
        let (mut missing, mut last_found) = (Vec::new(), None);
        for event in batch.events {
            let is_baseline = event.operation == Operation::Baseline;
            match self.ahead.get(&event.id) {
                Some(found) => last_found = Some(*found),
                None if is_baseline && self.baselined.contains(&event.entity_id) => {}
                // A deposed owner has appended later changes, so this state is stale.
                None if is_baseline && event.sequence.time < self.latest_change => return Err(Error::superseded()),
                None => missing.push(event),
            }
        }
        self.append(&missing).await?;
        self.handled = last_found.filter(|found| found.position > self.handled.position).unwrap_or(self.handled);
        if let Some(time) = batch.ends_baseline {
            self.mark_vanished(time).await?;
            self.baselined = HashSet::default();
            // Entries from before the baseline's end do not come again.
            if self.latest_change <= time {
                self.handled = self.tip;
            }
        }
        Ok(())
    }

    fn note(&self) -> Option<Document> {
        Some(doc! { "position": self.handled.position, "hash": const_hex::encode(self.handled.hash) })
    }
}

/// The entry that the checkpoint names, if the trail still has it.
pub async fn noted_tip(trail: &Trail, note: &Document) -> Result<Tip> {
    let lost = || Error::broken(Gap::CheckpointLost);
    let noted = Tip {
        position: note.get_i64("position")?,
        hash: const_hex::decode_to_array(note.get_str("hash")?).map_err(|_| lost())?,
    };
    let found = trail.find(1, doc! { "filter": { "_id": { "$gte": noted.position } }, "sort": { "_id": 1 }, "projection": Trail::without_values() }).await?;
    match found.first().map(|stored| trail.read(stored)).transpose()? {
        None if noted.position > 0 => Err(lost()),
        Some(entry) if entry.position == noted.position && entry.seal.hash != noted.hash => Err(lost()),
        _ => Ok(noted),
    }
}

/// With no note, the stream starts afresh. Unless the trail does too, it must say that changes are missing.
async fn begin(trail: &Trail, stream: &Stream) -> Result<Tip> {
    let (tip, last) = (trail.tip().await?, record::last_audited(trail, i64::MAX).await?);
    if last.as_ref().map_or(!stream.follows_gap, |last| last.event.is_collection_wide()) {
        return Ok(tip);
    }
    let time = stream.position.time.previous();
    let missing_since = last.map_or(time.date(), |last| last.event.recorded_on);
    trail.append(tip, &[&stream.collection.rules.collection_gap(Gap::CheckpointLost, time, missing_since)]).await
}
