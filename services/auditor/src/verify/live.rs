//! Compares the live documents with their last entries.
//!
//! A quick pass compares both as they are now. An entity that differs may just have been written,
//! so it is judged again as of one cluster time, once the audit worker has passed that time.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use lastevent::bson::{RawDocument, RawDocumentBuf, Timestamp, doc, rawdoc};
use lastevent::config::Collection;
use lastevent::core::entry::Entry;
use lastevent::core::raw::{OwnedValue, Value, Writer};
use lastevent::core::{ClusterTime, Sequence, diff, entity_key};
use lastevent::mongo::{self, Raw};
use lastevent::stream::{Checkpoint, Leases};
use lastevent::trail::{AUDIT_WORKER, exact_id};
use lastevent::{Error, Operation, Result, Trail};

use super::Progress;
use super::report::{Kind, LiveCounts, Report};
use crate::{record, streams};

const ENTITIES_PER_READ: usize = 500;
const SUSPECTS_PER_WAIT: usize = 2000;

/// Well inside the five minutes for which MongoDB keeps a snapshot.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(120);

struct Comparison<'a> {
    trail: &'a Trail,
    collection: &'a Collection,
    report: &'a mut Report,
    counts: LiveCounts,
    suspects: Vec<OwnedValue>,
}

enum Verdict {
    Agrees,
    Unknown,
    Differs(&'static str),
}

pub(super) async fn compare(
    trail: &Trail,
    collection: &Collection,
    report: &mut Report,
    progress: &mut impl FnMut(Progress),
) -> Result<()> {
    let mut comparison = Comparison { trail, collection, report, counts: LiveCounts::default(), suspects: Vec::new() };

    // Neither cursor is watched: one reads the whole trail before it answers, and both pause for the suspects.
    let last_entries = [
        doc! { "$match": record::erasable() },
        doc! { "$group": { "_id": "$entityId", "position": { "$max": "$_id" } } },
    ];
    let last_entries =
        trail.entries().aggregate(last_entries).allow_disk_use(true).with_type::<RawDocumentBuf>().await?;
    let (mut chunks, mut entities) = (last_entries.try_chunks(ENTITIES_PER_READ), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(|chunk| chunk.1)? {
        let positions = chunk.iter().filter_map(|last| Value::from(last).get("position")?.as_integer());
        comparison.compare_entries(positions.collect()).await?;
        entities += chunk.len() as u64;
        progress(Progress::Live { entities });
    }
    let documents = mongo::durable::<RawDocumentBuf>(trail.database(), &collection.name);
    let mut chunks = documents.find(doc! {}).projection(doc! { "_id": 1 }).await?.try_chunks(ENTITIES_PER_READ);
    while let Some(chunk) = chunks.try_next().await.map_err(|chunk| chunk.1)? {
        comparison.find_unrecorded(&chunk).await?;
    }
    comparison.judge_suspects(0).await?;
    comparison.report.live = Some(comparison.counts);
    Ok(())
}

impl Comparison<'_> {
    async fn compare_entries(&mut self, positions: Vec<i64>) -> Result<()> {
        let mut pages = self.trail.scan(0, doc! { "_id": { "$in": positions } });
        while let Some(page) = pages.try_next().await? {
            // The chain has reported the entries that cannot be read.
            let entries = page.iter().filter_map(|stored| Entry::read(stored).ok());
            let mut entries: HashMap<_, _> =
                entries.map(|entry| (entity_key(entry.event.entity_id.value()), entry)).collect();
            while !entries.is_empty() {
                let ids = entries.values().map(|entry| entry.event.entity_id.clone()).collect();
                let (documents, unmatched) = (self.documents(ids, None).await?, entries.len());
                for document in &documents {
                    let entry = entries.remove(&entity_key(id_of(document)));
                    entry.inspect(|entry| self.note(entry, Some(document)));
                }
                if entries.len() == unmatched {
                    entries.drain().for_each(|(_, entry)| self.note(&entry, None));
                }
            }
        }
        self.judge_suspects(SUSPECTS_PER_WAIT).await
    }

    fn note(&mut self, entry: &Entry, document: Option<&RawDocument>) {
        match self.verdict(Some(entry), document) {
            Verdict::Agrees => {}
            Verdict::Unknown => self.counts.unknown += 1,
            Verdict::Differs(_) => self.suspects.push(entry.event.entity_id.clone()),
        }
    }

    async fn find_unrecorded(&mut self, documents: &[RawDocumentBuf]) -> Result<()> {
        self.counts.documents += documents.len() as u64;
        let mut distinct = Writer::new();
        distinct.text("distinct", &self.collection.trail).text("key", "entityId").document("query", |query| {
            query.document("entityId", |is| _ = is.values("$in", documents.iter().map(|document| id_of(document))));
        });
        let reply = mongo::run(self.trail.database(), distinct.finish()).await?;
        let recorded: HashSet<_> =
            Value::from(&reply).get("values").unwrap_or(Value::NULL).items().map(entity_key).collect();
        let unrecorded =
            documents.iter().map(|document| id_of(document)).filter(|id| !recorded.contains(&entity_key(*id)));
        if self.collection.baseline {
            self.suspects.extend(unrecorded.map(OwnedValue::from));
        } else {
            self.counts.unknown += unrecorded.count() as u64;
        }
        self.judge_suspects(SUSPECTS_PER_WAIT).await
    }

    /// Judges the suspects together, once there are more than `tolerated`.
    async fn judge_suspects(&mut self, tolerated: usize) -> Result<()> {
        if self.suspects.len() <= tolerated {
            return Ok(());
        }
        self.wait_for_auditor(|stream| stream.progress.baseline.is_some()).await?;
        let time = mongo::cluster_time(self.trail.database()).await?;
        let is_complete = self.wait_for_auditor(|stream| stream.progress.position.time <= time).await?;
        let caveat = if is_complete { "" } else { ", which may only be because the audit worker is not running" };
        for id in std::mem::take(&mut self.suspects) {
            let document = self.documents(vec![id.clone()], Some(time)).await?.pop();
            let entry = self.last_entry(id.value(), time).await?;
            match self.verdict(entry.as_ref(), document.as_deref()) {
                Verdict::Agrees => {}
                Verdict::Unknown => self.counts.unknown += 1,
                Verdict::Differs(how) => {
                    let message = format!("document {} {how}{caveat}", exact_id(id.value()));
                    self.report.add(Kind::LiveMismatch, entry.map(|entry| entry.position), message);
                }
            }
        }
        Ok(())
    }

    /// `false` if the audit worker is behind and nobody runs it.
    async fn wait_for_auditor(&self, is_behind: impl Fn(&Checkpoint) -> bool) -> Result<bool> {
        let (database, ours) =
            (self.trail.database(), doc! { "worker": AUDIT_WORKER, "collection": &self.collection.name });
        if Leases::new(database).find(ours.clone()).await?.iter().all(|lease| lease.owner.is_none()) {
            return Ok(false);
        }
        if streams::wait_for(database, ours, CATCH_UP_TIMEOUT, is_behind).await?.is_empty() {
            return Ok(true);
        }
        Err(Error::stop(
            "the audit worker is too far behind to compare the live documents",
            "Try again once `lastevent status` shows that it has caught up",
        ))
    }

    fn verdict(&self, entry: Option<&Entry>, document: Option<&RawDocument>) -> Verdict {
        let Some(entry @ Entry { event, .. }) = entry else {
            return document.map_or(Verdict::Agrees, |_| Verdict::Differs("has no entry"));
        };
        let is_baseline = event.operation == Operation::Baseline;
        if event.operation == Operation::Gap || is_baseline && entry.is_erased() {
            return document.map_or(Verdict::Agrees, |_| Verdict::Unknown);
        }
        let is_gone = event.operation == Operation::Delete || is_baseline && event.state.is_none();
        match (document, &event.state) {
            (None, _) if is_gone => Verdict::Agrees,
            (None, _) => Verdict::Differs("is gone, and no entry says so"),
            (Some(_), _) if is_gone => Verdict::Differs("exists, although its last entry says that it is gone"),
            (Some(_), None) => Verdict::Unknown,
            (Some(document), Some(state)) => {
                // The entry is masked again, in case a path has become secret since.
                let [found, recorded] = [document, state]
                    .map(|one| self.collection.rules.baseline(one, ClusterTime::default(), event.recorded_on));
                let is_same = |(found, recorded): (_, _)| found == recorded || diff(recorded, found).is_empty();
                let states =
                    found.state.as_deref().map(|state| &**state).zip(recorded.state.as_deref().map(|state| &**state));
                if found.version == event.version && states.is_some_and(is_same) {
                    Verdict::Agrees
                } else {
                    Verdict::Differs("differs from its last entry")
                }
            }
        }
    }

    /// One reply's worth of the documents with these ids, now or as of `time`.
    async fn documents(&self, ids: Vec<OwnedValue>, time: Option<ClusterTime>) -> Result<Vec<Raw>> {
        let concern = match time {
            Some(time) => rawdoc! { "level": "snapshot", "atClusterTime": Timestamp::from(time) },
            None => rawdoc! { "level": "majority" },
        };
        mongo::find_page(self.trail.database(), &self.collection.name, ids.len(), |find| {
            find.value("readConcern", (&concern).into()).document("filter", |filter| {
                filter.document("_id", |is| _ = is.values("$in", ids.iter().map(OwnedValue::value)));
            });
        })
        .await
    }

    async fn last_entry(&self, id: Value<'_>, time: ClusterTime) -> Result<Option<Entry>> {
        let (erasable, mut options) = (RawDocumentBuf::try_from(&record::erasable())?, Writer::new());
        options.document("sort", |sort| _ = sort.int32("_id", -1)).document("filter", |filter| {
            filter.document("entityId", |is| _ = is.value("$eq", id)).fields_of((&erasable).into());
            filter.document("sequence", |is| _ = is.text("$lte", Sequence::after_changes_at(time).to_string()));
        });
        Ok(self.trail.find_raw(1, &options.finish()).await?.first().and_then(|stored| Entry::read(stored).ok()))
    }
}

fn id_of(document: &RawDocument) -> Value<'_> {
    Value::from(document).get("_id").unwrap_or(Value::NULL)
}
