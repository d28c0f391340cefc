//! Reading a trail in order, ahead of the caller, so that the server never waits for the caller's work.

use bson::{Document, doc};
use futures_util::{Stream, stream};
use lastevent_core::raw::Value;
use tokio_util::task::AbortOnDropHandle;

use super::Trail;
use crate::error::{Error, Result};
use crate::mongo::Raw;

/// How many entries one read asks for.
const PAGE: i64 = 2000;

/// After a larger page only one is read ahead, to spare memory.
const LARGE_PAGE_BYTES: usize = 6 << 20;

impl Trail {
    /// All entries after `position` that match `filter`, in order, a page at a time.
    pub fn scan(&self, position: i64, filter: Document) -> impl Stream<Item = Result<Vec<Raw>>> + Send + Unpin + use<> {
        let scan = Scan { next: Read::start(self, &filter, position), guess: None, trail: self.clone(), filter };
        Box::pin(stream::try_unfold(scan, Scan::advance))
    }
}

struct Scan {
    trail: Trail,
    filter: Document,
    next: Read,
    /// While pages are full and skip no position, it is plain where the one after the next begins.
    guess: Option<Read>,
}

impl Scan {
    async fn advance(mut self) -> Result<Option<(Vec<Raw>, Self)>> {
        let start = |after| Read::start(&self.trail, &self.filter, after);
        let mut page = self.next.page().await?;
        // A guess may be older than the page before it, whose erased values call for a later entry.
        if page.is_empty() && self.next.is_guess {
            page = start(self.next.after).page().await?;
        }
        let Some(last) = page.last() else { return Ok(None) };
        // An `_id` that is no number sorts after every position, and so ends the scan.
        let end = last.value().get("_id").and_then(Value::as_integer).unwrap_or(i64::MAX);
        let is_unbroken = page.len() as i64 == PAGE && self.next.after.checked_add(PAGE) == Some(end);
        let is_small = page.iter().map(|stored| stored.as_bytes().len()).sum::<usize>() <= LARGE_PAGE_BYTES;

        self.next = self.guess.filter(|guess| guess.after == end).unwrap_or_else(|| start(end));
        self.guess = (is_unbroken && is_small).then(|| Read { is_guess: true, ..start(end.saturating_add(PAGE)) });
        Ok(Some((page, self)))
    }
}

/// One page on its way.
struct Read {
    after: i64,
    is_guess: bool,
    task: AbortOnDropHandle<Result<Vec<Raw>>>,
}

impl Read {
    fn start(trail: &Trail, filter: &Document, after: i64) -> Self {
        let options = doc! { "filter": { "$and": [{ "_id": { "$gt": after } }, filter] }, "sort": { "_id": 1 } };
        let trail = trail.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { trail.find(PAGE as usize, options).await }));
        Self { after, is_guess: false, task }
    }

    async fn page(&mut self) -> Result<Vec<Raw>> {
        (&mut self.task).await.map_err(Error::retry)?
    }
}
