//! Retention: drops old entries behind an anchor.
//!
//! The anchor is stored first and names the entries that stay, so the deleting can be repeated.

use std::time::Duration;

use futures_util::TryStreamExt;
use lastevent::bson::{Bson, DateTime, RawDocumentBuf, doc};
use lastevent::config::Collection;
use lastevent::core::raw::Value;
use lastevent::core::seal::Seal;
use lastevent::mongo::{self, watched};
use lastevent::mongodb::Database;
use lastevent::stream::Checkpoint;
use lastevent::trail::{AUDIT_WORKER, Tip};
use lastevent::{Error, Event, Operation, Result, Time, Trail};
use serde::Serialize;

use crate::anchor::{Anchor, Keeping};
use crate::keys::SigningKey;
use crate::record::{self, Order};
use crate::streams;
use crate::verify::{Checks, Excuses, Kind, Progress, verify};

const ENTRIES_PER_DELETE: usize = 5000;

/// Long enough for a running stream to store its next checkpoint.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Prune {
    pub before: Time,
    pub order: Order,
    /// What the trail must pass first.
    pub checks: Checks,
    /// Only count.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pruned {
    /// The last position that is pruned, by this run or an earlier one.
    pub cut: i64,
    pub removed: u64,
    /// The entries that stay up to the cut.
    pub kept: i64,
    /// The position of the new anchor, if one was needed.
    pub anchor: Option<i64>,
    /// The streams that have yet to pass entries which are old enough.
    pub held_back_by: Vec<String>,
}

/// Drops the entries recorded before a time, except erasures, gaps in the whole collection, and the
/// last entry of each entity that existed then. After any error, calling it again finishes the work.
pub async fn prune(
    database: &Database,
    collection: &Collection,
    prune: &Prune,
    key: Option<&SigningKey>,
    progress: impl FnMut(Progress) + Send,
) -> Result<Pruned> {
    prune.order.check()?;
    if prune.before > Time::now() {
        return Err(Error::stop(format!("{} is in the future", prune.before), "Give --before a time that has passed"));
    }
    let (trail, mut excuses) = (Trail::new(database, collection), Excuses::default());
    excuses.refresh(&trail).await?;
    // An anchor would vouch for whatever was done to the entries before it.
    let report = verify(database, collection, &prune.checks, progress).await?;
    if let Some(finding) = report.findings.iter().find(|finding| finding.kind != Kind::UnfinishedPrune) {
        let remedy = "Settle what `lastevent verify` finds first, since pruning would destroy the evidence";
        return Err(Error::stop(format!("nothing was pruned: {}", finding.message), remedy));
    }

    let mut pruned = Pruned::default();
    if let Some((_, earlier)) = &excuses.anchor {
        pruned.apply(&trail, earlier, prune.dry_run).await?;
    }
    let old_enough = last_before(&trail, prune.before.0, report.tip.position).await?;
    let ours = doc! { "collection": &collection.name };
    let is_behind = |stream: &Checkpoint| needed_after(stream).is_some_and(|position| position < old_enough);
    let behind = streams::wait_for(database, ours, CHECKPOINT_WAIT, is_behind).await?;
    let cut = behind.iter().filter_map(needed_after).fold(old_enough, i64::min);
    pruned.held_back_by = behind.into_iter().map(|stream| stream.stream).collect();
    if cut <= pruned.cut {
        return Ok(pruned);
    }

    let anchor = plan(&trail, prune.before.0, cut).await?;
    if prune.dry_run {
        // The count below includes what the earlier anchor left.
        pruned.removed = 0;
    } else {
        let event = prune.order.event(collection, Value::NULL, Operation::Anchor, mongo::cluster_time(database).await?);
        let earlier = excuses.anchor_position();
        let is_alone = async || {
            excuses.refresh(&trail).await?;
            let rival = || Error::stop("another prune of this trail is under way", "Run this one again afterwards");
            (excuses.anchor_position() == earlier).ok_or_else(rival)
        };
        pruned.anchor =
            Some(record::append(&trail, Event { data: Some(anchor.data()), ..event }, key, is_alone).await?);
    }
    pruned.apply(&trail, &anchor, prune.dry_run).await?;
    Ok(pruned)
}

/// The position after which a stream still needs every entry. The audit worker reads those after
/// its checkpoint to learn which events it has stored already.
fn needed_after(stream: &Checkpoint) -> Option<i64> {
    let noted = stream.progress.note.as_ref().filter(|_| stream.worker == AUDIT_WORKER);
    let read = stream.progress.trail.as_ref().map(|trail| trail.position);
    read.or_else(|| noted?.get_i64("position").ok())
}

/// The end of the run of entries that are all older than `before`, at most `tip`.
async fn last_before(trail: &Trail, before: DateTime, tip: i64) -> Result<i64> {
    // Not watched: times are not strictly in order, so this reads every older entry.
    let entries = trail.entries();
    let recent = entries.find_one(doc! { "recordedOn": { "$gte": before }, "_id": { "$lte": tip } });
    let recent = recent.sort(doc! { "_id": 1 }).projection(doc! { "_id": 1 }).await?;
    let end = recent.map_or(Ok(tip + 1), |recent| recent.get_i64("_id"))?;
    // Ending on the last run's own anchor would only add another.
    Ok(record::last_audited(trail, end).await?.map_or(0, |entry| entry.position))
}

async fn plan(trail: &Trail, before: DateTime, cut: i64) -> Result<Anchor> {
    let is = |operation: Operation| doc! { "$eq": ["$operation", operation.as_str()] };
    let is_wide_gap = doc! { "$and": [is(Operation::Gap), { "$eq": ["$entityId", Bson::Null] }] };
    let is_vanished =
        doc! { "$and": [is(Operation::Baseline), "$seal.salt", { "$not": { "$or": ["$state", "$overflow"] } }] };
    let pipeline = [
        doc! { "$match": { "_id": { "$lte": cut }, "operation": { "$ne": Operation::Anchor.as_str() } } },
        doc! { "$group": {
            // A group of its own makes an entry the last of its group.
            "_id": { "$cond": [{ "$or": [is(Operation::Erasure), is_wide_gap] }, "$_id", { "entity": "$entityId" }] },
            "last": { "$max": { "_id": "$_id", "seal": "$seal", "isGone": { "$or": [is(Operation::Delete), is_vanished] } } },
        } },
        doc! { "$replaceWith": "$last" },
        doc! { "$match": { "isGone": false } },
        doc! { "$sort": { "_id": 1 } },
    ];
    let tip_of = |entry: &lastevent::bson::RawDocument| {
        let tip = Value::from(entry).get("_id").and_then(Value::as_integer).zip(Seal::of(entry));
        let changed = || Error::stop("the trail changed while it was read", "Run `lastevent verify`");
        tip.map(|(position, seal)| Tip { position, hash: seal.hash }).ok_or_else(changed)
    };
    // Not watched: it reads every entry up to the cut.
    let mut kept = trail.entries().aggregate(pipeline).allow_disk_use(true).with_type::<RawDocumentBuf>().await?;
    let mut keeping = Keeping::default();
    while let Some(entry) = kept.try_next().await? {
        let Tip { position, hash } = tip_of(&entry)?;
        keeping.add(position, &hash);
    }
    Ok(keeping.anchor(before, tip_of(&record::stored(trail, cut).await?)?))
}

impl Pruned {
    /// Deletes the entries up to the anchor's cut that it does not keep, each after its overflow.
    async fn apply(&mut self, trail: &Trail, anchor: &Anchor, dry_run: bool) -> Result<()> {
        (self.cut, self.kept) = (anchor.cut.position, anchor.kept);
        let (mut kept, mut after) = (anchor.kept_positions(), 0);
        loop {
            // Without its salt an entry is read without its overflow.
            let projection = doc! { "overflow": 1, "seal.previous": 1, "seal.values": 1, "seal.hash": 1 };
            let range = doc! { "_id": { "$gt": after, "$lte": self.cut } };
            let page = trail
                .find(ENTRIES_PER_DELETE, doc! { "filter": range, "sort": { "_id": 1 }, "projection": projection })
                .await?;
            if page.is_empty() {
                return Ok(());
            }
            let (first, mut dropped, mut overflowing) = (after + 1, Vec::new(), Vec::new());
            for entry in &page {
                after = entry.get_i64("_id")?;
                while kept.next_if(|kept| *kept < after).is_some() {}
                if kept.peek() == Some(&after) {
                    overflowing.extend(Seal::of(entry).filter(|_| entry.value().get("overflow").is_some()));
                } else {
                    dropped.push(after);
                }
            }
            self.removed += dropped.len() as u64;
            if !dry_run {
                trail.drop_overflow(first..=after, &overflowing).await?;
                watched(trail.entries().delete_many(doc! { "_id": { "$in": dropped } })).await?;
            }
        }
    }
}
