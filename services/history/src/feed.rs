//! The trail as a feed: closed pages that never change, and a head that leads to them.

use std::fmt;
use std::str::FromStr;

use lastevent::Trail;
use lastevent::bson::{DateTime, doc};
use lastevent::core::seal::{Hash, Seal};
use lastevent::trail::Tip;
use serde::Deserialize;

use crate::history::{Failure, History, Result, position_of};
use crate::record::{Record, Values};
use crate::search::MAX_PAGE_BYTES;

/// A closed page ends at each multiple of this. Cached addresses depend on it, so it never changes.
pub const PAGE_ENTRIES: i64 = 500;
const MAX_LISTED_PAGES: i64 = 1000;
/// Entries are in commit order, from which their times differ only slightly.
const SINCE_NEIGHBOURS: usize = 1000;

/// A position, written `1042`; or with the hash that the trail must have there, `1042-9f2c…`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Mark {
    pub position: i64,
    pub hash: Option<Hash>,
}

impl FromStr for Mark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (position, hash) = text.split_once('-').map_or((text, None), |(position, hash)| (position, Some(hash)));
        let expected = "expected a position, or a position and a hash as the feed gave them";
        let hash = hash.map(const_hex::decode_to_array).transpose().map_err(|_| expected)?;
        Ok(Self { position: position.parse().map_err(|_| expected)?, hash })
    }
}

impl TryFrom<String> for Mark {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.hash {
            Some(hash) => write!(f, "{}-{}", self.position, const_hex::encode(hash)),
            None => self.position.fmt(f),
        }
    }
}

/// A part of the feed. Its reader takes `pages`, then `items`, and goes on after `next`.
#[derive(Debug)]
pub struct Part {
    pub pages: Vec<Mark>,
    pub items: Vec<Record>,
    pub next: Mark,
    /// The closed page before `items`, if they begin a page.
    pub previous: Option<Mark>,
}

impl History {
    /// What follows `after` in a trail that ends at `tip`; without `after`, the open page.
    pub async fn feed_head(&self, tip: Tip, after: Option<Mark>, values: bool) -> Result<Part> {
        let pruned = self.horizon().await?.map_or(0, |horizon| horizon.through);
        let open = page_start(tip.position);
        let after = after.unwrap_or(Mark { position: open.max(pruned), hash: None });
        if after.position < pruned {
            return Err(Failure::Pruned(pruned));
        }
        let hash = self.hash_at(after.position, tip).await?;
        if after.position > tip.position || after.hash.is_some_and(|claimed| Some(claimed) != hash) {
            return Err(Failure::Diverged);
        }
        let mut part = Part { pages: Vec::new(), items: Vec::new(), next: Mark { hash, ..after }, previous: None };
        if after.position == page_start(after.position) {
            let ends = (1..=MAX_LISTED_PAGES).map(|page| after.position + page * PAGE_ENTRIES);
            part.pages = self.marks(ends.take_while(|end| *end <= open).collect()).await?;
            part.next = part.pages.last().copied().unwrap_or(part.next);
            part.previous = Some(part.next).filter(|end| end.position - PAGE_ENTRIES >= pruned);
            if part.next.position < open {
                return Ok(part);
            }
        }
        let end = tip.position.min(page_start(part.next.position) + PAGE_ENTRIES);
        part.items = self.run(part.next.position, end, values).await?;
        part.next = part.items.last().map_or(part.next, mark_of);
        Ok(part)
    }

    /// The closed page that ends at `end`.
    pub async fn feed_page(&self, end: Mark, values: bool) -> Result<Part> {
        let missing = || Failure::NotFound("there is no such page: the feed's head lists them".into());
        if end.position < PAGE_ENTRIES || end.position != page_start(end.position) {
            return Err(missing());
        }
        let start = end.position - PAGE_ENTRIES;
        if let Some(horizon) = self.horizon().await?.filter(|horizon| start < horizon.through) {
            return Err(Failure::Pruned(horizon.through));
        }
        if self
            .marks(vec![end.position])
            .await
            .map_err(|failure| if matches!(failure, Failure::Diverged) { missing() } else { failure })?
            != [end]
        {
            return Err(missing());
        }
        let items = self.run(start, end.position, values).await?;
        let previous = items.first().map(|first| Mark { position: start, hash: Some(first.entry.seal.previous) });
        Ok(Part { pages: Vec::new(), items, next: end, previous: previous.filter(|_| start > 0) })
    }

    /// The place from which the feed holds every entry recorded at or after `time`.
    pub async fn feed_mark_at(&self, tip: Tip, time: DateTime) -> Result<Mark> {
        let horizon = self.horizon().await?;
        if let Some(horizon) = horizon.filter(|horizon| time < horizon.before) {
            return Err(Failure::Pruned(horizon.through));
        }
        let options = doc! { "sort": { "recordedOn": 1, "_id": 1 }, "hint": "recordedOn", "projection": { "_id": 1 } };
        let first = self.find(None, doc! { "recordedOn": { "$gte": time } }, SINCE_NEIGHBOURS, options).await?;
        let position = first.iter().map(|stored| position_of(stored) - 1).fold(tip.position, i64::min);
        Ok(Mark { position: position.max(horizon.map_or(0, |horizon| horizon.through)), hash: None })
    }

    /// The next entry knows it even if the entry itself was pruned.
    async fn hash_at(&self, position: i64, tip: Tip) -> Result<Option<Hash>> {
        if position >= tip.position {
            return Ok(Some(tip.hash));
        }
        let next = self.find(None, doc! { "_id": position + 1 }, 1, doc! { "projection": { "seal": 1 } }).await?;
        Ok(next.first().and_then(|next| Seal::of(next)).map(|seal| seal.previous))
    }

    async fn marks(&self, positions: Vec<i64>) -> Result<Vec<Mark>> {
        let count = positions.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        let options = doc! { "sort": { "_id": 1 }, "projection": { "seal": 1 } };
        let found = self.find(None, doc! { "_id": { "$in": positions } }, count, options).await?;
        let marks =
            found.iter().filter_map(|end| Some(Mark { position: position_of(end), hash: Some(Seal::of(end)?.hash) }));
        Some(marks.collect::<Vec<_>>()).filter(|marks| marks.len() == count).ok_or(Failure::Diverged)
    }

    /// The entries after one position up to another, which must form an unbroken chain.
    async fn run(&self, after: i64, end: i64, values: bool) -> Result<Vec<Record>> {
        let (mut items, mut bytes) = (Vec::<Record>::new(), 0);
        let shown = |bytes| match (values, bytes > MAX_PAGE_BYTES) {
            (false, _) => Values::Hidden,
            (true, false) => Values::Shown,
            (true, true) => Values::Omitted,
        };
        while after + (items.len() as i64) < end {
            let mut options = doc! { "sort": { "_id": 1 } };
            if shown(bytes) != Values::Shown {
                options.insert("projection", Trail::without_values());
            }
            let filter = doc! { "_id": { "$gt": after + items.len() as i64, "$lte": end } };
            let batch = self.find(None, filter, PAGE_ENTRIES as usize, options).await?;
            if batch.is_empty() {
                return Err(Failure::Diverged);
            }
            for stored in &batch {
                let mut record = self.record(stored)?;
                let follows = items.last().is_none_or(|last| last.entry.seal.hash == record.entry.seal.previous);
                if !follows || record.entry.position != after + items.len() as i64 + 1 {
                    return Err(Failure::Diverged);
                }
                record.values = shown(bytes);
                bytes += stored.as_bytes().len();
                items.push(record);
            }
        }
        Ok(items)
    }
}

fn page_start(position: i64) -> i64 {
    position - position % PAGE_ENTRIES
}

fn mark_of(record: &Record) -> Mark {
    Mark { position: record.entry.position, hash: Some(record.entry.seal.hash) }
}
