//! Checks a trail, or an export of one, in one pass and flat memory.

mod chain;
mod excuses;
mod heads;
mod live;
mod report;

use std::path::Path;

use futures_util::TryStreamExt;
use lastevent::bson::doc;
use lastevent::config::Collection;
use lastevent::core::raw::Value;
use lastevent::mongodb::Database;
use lastevent::stream::Checkpoints;
use lastevent::trail::AUDIT_WORKER;
use lastevent::{Error, Result, Trail};

use self::chain::Chain;
pub(crate) use self::excuses::Excuses;
pub use self::report::{ErasureRecord, Finding, Kind, LiveCounts, Place, PruneRecord, Report, Signature};
use crate::export;
use crate::head::Head;
use crate::keys::PublicKeys;

/// What to check beyond the chain itself.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    /// With keys, every erasure and anchor must be signed.
    pub keys: Option<PublicKeys>,
    /// Heads that the trail must still agree with. They need `keys`.
    pub heads: Vec<Head>,
    /// Whether to compare each document with its last entry.
    pub live: bool,
}

/// How far a check has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// `share` goes from 0 to 1.
    Chain {
        entries: u64,
        share: f64,
    },
    Live {
        entities: u64,
    },
}

/// Checks the trail up to its present end. Workers, `erase` and `prune` may run meanwhile.
///
/// What is wrong with the trail is in the report; an error means that the check could not be made.
pub async fn verify(
    database: &Database,
    collection: &Collection,
    checks: &Checks,
    mut progress: impl FnMut(Progress) + Send,
) -> Result<Report> {
    let trail = Trail::new(database, collection);
    let mut report = loop {
        if let Some(report) = check_chain(&trail, checks, &mut progress).await? {
            break report;
        }
    };
    if report.entries == 0 && report.ok && was_written(database, collection).await? {
        report.add(Kind::Missing, Some(1), "the trail is empty, although the audit worker has written to it".into());
    }
    // Queries by hand would find these, although no scan by position does. Other types sort around the numbers.
    for direction in [1, -1] {
        let end = trail.find(1, doc! { "sort": { "_id": direction }, "projection": { "_id": 1 } }).await?;
        if end.first().is_some_and(|end| end.value().get("_id").and_then(Value::as_integer) < Some(1)) {
            report.add(Kind::Foreign, None, "the trail holds a document whose _id is no position".into());
            break;
        }
    }
    if checks.live {
        live::compare(&trail, collection, &mut report, &mut progress).await?;
    }
    Ok(report)
}

/// Whether the audit worker's checkpoint names an entry. With no checkpoint either, there is no trail to check.
async fn was_written(database: &Database, collection: &Collection) -> Result<bool> {
    let auditor = doc! { "worker": AUDIT_WORKER, "collection": &collection.name };
    let checkpoint = Checkpoints::new(database).find(auditor).await?.pop().ok_or_else(|| {
        let cause = format!("{}.{} holds no trail", database.name(), collection.trail);
        Error::stop(cause, "Check the database and the trail in the config, or run `lastevent setup`")
    })?;
    Ok(checkpoint.progress.note.is_some_and(|note| note.get_i64("position").is_ok_and(|position| position > 0)))
}

/// `None` if a prune began meanwhile, which changes what the older part should hold.
async fn check_chain(trail: &Trail, checks: &Checks, progress: &mut impl FnMut(Progress)) -> Result<Option<Report>> {
    let mut excuses = Excuses::default();
    excuses.refresh(trail).await?;
    let (end, anchor) = (excuses.read_through, excuses.anchor_position());
    let (mut chain, mut pages) = (Chain::new(checks, excuses)?, trail.scan(0, doc! {}));
    while chain.position() < end.max(chain.excuses.last) {
        let Some(page) = pages.try_next().await? else { break };
        // After the page was read, since an excuse is stored before anything is removed.
        chain.excuses.refresh(trail).await?;
        if chain.excuses.anchor_position() != anchor {
            return Ok(None);
        }
        page.iter().for_each(|entry| chain.check(entry));
        progress(Progress::Chain {
            entries: chain.report.entries,
            share: (chain.position() as f64 / end as f64).min(1.0),
        });
    }
    Ok(Some(chain.finish()))
}

/// Checks a file of lines from [`export::write_line`]. It needs no database, and blocks while it reads.
pub fn verify_export(path: &Path, checks: &Checks, mut progress: impl FnMut(Progress)) -> Result<Report> {
    let (mut excuses, mut is_export) = (Excuses::default(), false);
    export::for_each_line(path, |line, _| {
        is_export = is_export || export::entry_in(line).is_some();
        if line.contains(r#""operation":"erasure""#) || line.contains(r#""operation":"anchor""#) {
            export::entry_in(line).inspect(|entry| excuses.learn(entry));
        }
    })?;
    if !is_export {
        let cause = format!("{} holds no sealed entry", path.display());
        return Err(Error::stop(cause, "Write it with `lastevent export COLLECTION --format sealed`"));
    }
    let (mut chain, mut expected) = (Chain::new(checks, excuses)?, Vec::new());
    export::for_each_line(path, |line, share| {
        let before = chain.position();
        let Some(entry) = export::entry_in(line) else {
            let message = format!("the line after entry {before} holds no entry");
            return chain.report.add(Kind::Foreign, Some(before.saturating_add(1)), message);
        };
        chain.check(&entry);
        expected.clear();
        export::write_line(&mut expected, &entry);
        if expected.trim_ascii_end() != line.as_bytes() {
            let message = format!("the readable part of entry {} is not what its sealed bytes say", chain.position());
            chain.report.add(Kind::Altered, Some(chain.position()), message);
        }
        progress(Progress::Chain { entries: chain.report.entries, share });
    })?;
    Ok(chain.finish())
}
