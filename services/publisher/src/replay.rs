//! Sends a part of the audit trail again, as the publisher would send it today.

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures_util::TryStreamExt;
use lastevent::bson::{Bson, Document, doc};
use lastevent::config::Collection;
use lastevent::core::Rules;
use lastevent::core::cloudevent::Detail;
use lastevent::core::entity_key;
use lastevent::core::entry::Entry;
use lastevent::mongo::Raw;
use lastevent::mongodb::Database;
use lastevent::{Operation, Result, Time, Trail};
use serde::Serialize;

use crate::Destination;
use crate::message::Message;

/// The `redelivery` attribute of a replayed message.
const MARK: &str = "replay";

/// Which entries to send. Gaps and erasures in the range pass the filter on types.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The first and the last position.
    pub from: Option<i64>,
    pub to: Option<i64>,
    /// Recorded at or after `since`, and before `until`.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Ids as they are stored; none for all.
    pub entities: Vec<Bson>,
    /// With or without the entity's prefix; none for all.
    pub types: Vec<String>,
}

/// What a replay has done so far.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Every chosen entry up to here has been dealt with.
    pub position: i64,
    /// Where the replay ends: at most the trail's end when it began.
    pub last_position: i64,
    /// Messages that a queue took, by type.
    pub sent: BTreeMap<String, u64>,
    /// Messages that reached no queue, by type.
    pub unroutable: BTreeMap<String, u64>,
    /// Messages without values, because their entity was erased.
    pub erased: u64,
    /// Entries that `publish_types` keeps off the bus.
    pub withheld: u64,
}

/// One replay of one collection's trail.
pub struct Replay<'a> {
    collection: &'a Collection,
    trail: Trail,
    filter: Document,
    erasures: Erasures,
    report: Report,
}

impl<'a> Replay<'a> {
    pub async fn new(database: &Database, collection: &'a Collection, selection: &Selection) -> Result<Self> {
        collection.publish_fields()?;
        let trail = Trail::new(database, collection);
        let last_position = trail.tip().await?.position.min(selection.to.unwrap_or(i64::MAX));
        let position = selection.from.map_or(0, |first| first.saturating_sub(1));
        let report = Report { position, last_position, ..Report::default() };
        let filter = selection.filter(last_position, &collection.rules);
        Ok(Self { collection, trail, filter, erasures: Erasures::default(), report })
    }

    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Sends the entries in order, or with no destination only counts them. After an error,
    /// [`report`](Self::report) tells how far it came.
    pub async fn run(&mut self, mut destination: Option<Destination>, mut progress: impl FnMut(&Report)) -> Result<()> {
        let mut pages = self.trail.scan(self.report.position, self.filter.clone());
        while let Some(page) = pages.try_next().await? {
            self.erasures.refresh(&self.trail).await?;
            self.report = self.send_page(&page, &mut destination).await?;
            progress(&self.report);
        }
        self.report.position = self.report.last_position;
        Ok(())
    }

    async fn send_page(&self, page: &[Raw], destination: &mut Option<Destination>) -> Result<Report> {
        loop {
            let max_bytes = destination.as_ref().map_or(usize::MAX, Destination::max_bytes);
            let (messages, mut report) = self.messages(page, max_bytes)?;
            let Some(destination) = destination else { return Ok(report) };
            let Some(unroutable) = destination.send(messages).await? else { continue };
            for message in unroutable {
                report.sent.entry(message.event_type.clone()).and_modify(|count| *count -= 1);
                *report.unroutable.entry(message.event_type).or_default() += 1;
            }
            report.sent.retain(|_, count| *count > 0);
            return Ok(report);
        }
    }

    /// The page's messages, and the report as it will be once queues have taken them all.
    fn messages(&self, page: &[Raw], max_bytes: usize) -> Result<(Vec<Message>, Report)> {
        let (mut messages, mut report) = (Vec::with_capacity(page.len()), self.report.clone());
        for stored in page {
            let entry = self.trail.read(stored)?;
            report.position = entry.position;
            let is_erased = self.erasures.covers(&entry);
            let detail = if is_erased { Detail::WithoutValues } else { Detail::Whole };
            let is_anchor = entry.event.operation == Operation::Anchor;
            match Message::redelivered(entry.event, self.collection, detail, MARK, max_bytes)? {
                Some(message) => {
                    *report.sent.entry(message.event_type.clone()).or_default() += 1;
                    report.erased += u64::from(is_erased);
                    messages.push(message);
                }
                None => report.withheld += u64::from(!is_anchor),
            }
        }
        Ok((messages, report))
    }
}

impl Selection {
    fn filter(&self, last_position: i64, rules: &Rules) -> Document {
        let mut conditions = vec![doc! { "_id": { "$lte": last_position } }];
        conditions.extend(self.since.map(|since| doc! { "recordedOn": { "$gte": since.0 } }));
        conditions.extend(self.until.map(|until| doc! { "recordedOn": { "$lt": until.0 } }));
        if !self.entities.is_empty() {
            // A gap in the whole collection has a null id, and concerns these entities too.
            let ids = [&self.entities[..], &[Bson::Null]].concat();
            conditions.push(doc! { "entityId": { "$in": ids } });
        }
        if !self.types.is_empty() {
            let types: Vec<_> = self.types.iter().map(|name| rules.bare_type(name)).collect();
            let always = Operation::ALL.into_iter().filter(|operation| operation.is_always_delivered());
            let always: Vec<_> = always.map(Operation::as_str).collect();
            conditions.push(doc! { "$or": [{ "type": { "$in": types } }, { "operation": { "$in": always } }] });
        }
        doc! { "$and": conditions }
    }
}

/// Each erased entity's latest erasure. An erasure counts from the moment its entry is appended,
/// even while values are still being removed, or after `erase` was interrupted.
#[derive(Default)]
struct Erasures {
    positions: HashMap<Vec<u8>, i64>,
    read_up_to: i64,
}

impl Erasures {
    async fn refresh(&mut self, trail: &Trail) -> Result<()> {
        let tip = trail.tip().await?.position;
        if tip > self.read_up_to {
            let mut pages = trail.scan(self.read_up_to, doc! { "operation": Operation::Erasure.as_str() });
            while let Some(page) = pages.try_next().await? {
                for stored in page {
                    let entry = trail.read(&stored)?;
                    self.positions.insert(entity_key(entry.event.entity_id.value()), entry.position);
                }
            }
            self.read_up_to = tip;
        }
        Ok(())
    }

    fn covers(&self, entry: &Entry) -> bool {
        let erased_at = || self.positions.get(&entity_key(entry.event.entity_id.value()));
        let is_erasable = entry.event.operation != Operation::Erasure && !self.positions.is_empty();
        entry.is_erased() || is_erasable && erased_at().is_some_and(|erasure| entry.position < *erasure)
    }
}
