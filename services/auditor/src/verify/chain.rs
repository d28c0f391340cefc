//! Checks entries one after another, wherever they come from.

use std::collections::BTreeMap;

use lastevent::bson::RawDocument;
use lastevent::core::entry::{self, Entry};
use lastevent::core::raw::Value;
use lastevent::core::seal::{Flaw, GENESIS, Seal};
use lastevent::trail::{Tip, exact_id};
use lastevent::{Operation, Result, Time};
use sha2::{Digest, Sha256};

use super::Checks;
use super::excuses::Excuses;
use super::heads::Heads;
use super::report::{ErasureRecord, Kind, Place, PruneRecord, Report, Signature};
use crate::anchor::{Anchor, KeptPositions};
use crate::record;

pub(super) struct Chain<'a> {
    checks: &'a Checks,
    pub excuses: Excuses,
    pub report: Report,
    heads: Heads,
    /// The last entry read.
    tip: Tip,
    /// Whether that entry matched its seal, so that the next one must name its hash.
    is_tip_sound: bool,
    /// Set until the entries up to the anchor's cut have passed.
    pruned: Option<PrunedPart>,
    /// Erasures after this position began during the check, and need not have finished.
    started_at: i64,
    /// For each unfinished erasure, its entity and how many entries still hold values.
    unfinished: BTreeMap<i64, (String, u64)>,
}

struct PrunedPart {
    anchor: Anchor,
    kept: KeptPositions,
    /// `None` once a kept entry has a finding of its own.
    digest: Option<Sha256>,
    /// Entries that the anchor dropped, and the first of them.
    leftovers: (u64, Option<i64>),
}

impl<'a> Chain<'a> {
    pub fn new(checks: &'a Checks, excuses: Excuses) -> Result<Self> {
        let mut report = Report { ok: true, ..Report::default() };
        let pruned = excuses.anchor.clone().map(|(_, anchor)| PrunedPart {
            kept: anchor.kept_positions(),
            anchor,
            digest: Some(Sha256::new()),
            leftovers: (0, None),
        });
        Ok(Self {
            heads: Heads::new(checks, &mut report)?,
            started_at: excuses.last,
            tip: Tip { position: 0, hash: GENESIS },
            is_tip_sound: true,
            unfinished: BTreeMap::new(),
            checks,
            excuses,
            report,
            pruned,
        })
    }

    pub fn position(&self) -> i64 {
        self.tip.position
    }

    pub fn check(&mut self, entry: &RawDocument) {
        let position = Value::from(entry).get("_id").and_then(Value::as_integer);
        let Some(position) = position.filter(|position| *position > self.tip.position) else {
            let message = format!("what follows entry {} has no later position", self.tip.position);
            return self.report.add(Kind::Foreign, Some(self.tip.position.saturating_add(1)), message);
        };
        if !self.belongs(position) {
            self.tip.position = position;
            return;
        }
        self.report.entries += 1;
        let seal = self.check_seal(position, entry);
        match &mut self.pruned {
            Some(pruned) => {
                pruned.digest = pruned.digest.take().zip(seal).map(|(sum, seal)| sum.chain_update(seal.hash))
            }
            None => self.check_link(position, seal),
        }
        (self.tip, self.is_tip_sound) =
            (Tip { position, hash: seal.map_or(GENESIS, |seal| seal.hash) }, seal.is_some());
        if self.is_tip_sound {
            self.heads.pass(self.tip, &mut self.report);
        }
    }

    pub fn finish(mut self) -> Report {
        self.leave_pruned_part();
        let cut = self.excuses.anchor.as_ref().map_or(0, |(_, anchor)| anchor.cut.position);
        self.heads.finish(self.tip.position, cut, &mut self.report);
        for (position, (entity, count)) in self.unfinished {
            let message = format!(
                "the erasure of {entity} at entry {position} is unfinished, with values left in {count} of its \
                 entries: run `lastevent erase` again"
            );
            self.report.add(Kind::UnfinishedErasure, Some(position), message);
        }
        self.report.tip = Place { position: self.tip.position, hash: const_hex::encode(self.tip.hash) };
        self.report
    }

    /// Whether an entry should be at this position. Reports the kept entries that were skipped.
    fn belongs(&mut self, position: i64) -> bool {
        match &mut self.pruned {
            Some(pruned) if position <= pruned.anchor.cut.position => {
                pruned.report_missing(position, &mut self.report);
                let is_kept = pruned.kept.next_if_eq(&position).is_some();
                if !is_kept {
                    pruned.leftovers = (pruned.leftovers.0 + 1, pruned.leftovers.1.or(Some(position)));
                }
                is_kept
            }
            _ => {
                self.leave_pruned_part();
                true
            }
        }
    }

    fn leave_pruned_part(&mut self) {
        let Some(mut pruned) = self.pruned.take() else { return };
        pruned.report_missing(i64::MAX, &mut self.report);
        let (anchor, cut) = (&pruned.anchor, pruned.anchor.cut.position);
        if pruned.digest.is_some_and(|digest| digest.finalize()[..] != anchor.digest) {
            let message =
                format!("one of the entries kept through position {cut} is not the one that the anchor sealed");
            self.report.add(Kind::Rewritten, anchor.kept_positions().next().or(Some(cut)), message);
        }
        if let (count, Some(first)) = pruned.leftovers {
            let message = format!(
                "the prune through entry {cut} is unfinished, with {count} of its entries left from position {first} \
                 on, which nothing vouches for: run `lastevent prune` again"
            );
            self.report.add(Kind::UnfinishedPrune, Some(first), message);
        }
        (self.tip, self.is_tip_sound) = (anchor.cut, true);
        self.heads.pass(self.tip, &mut self.report);
    }

    fn check_link(&mut self, position: i64, seal: Option<Seal>) {
        let (expected, before) = (self.tip.position + 1, position - 1);
        if position > expected {
            let which = if before == expected {
                format!("entry {before} is")
            } else {
                format!("entries {expected} to {before} are")
            };
            self.report.add(Kind::Missing, Some(expected), format!("{which} missing"));
        } else if self.is_tip_sound && seal.is_some_and(|seal| seal.previous != self.tip.hash) {
            let message = format!("entry {position} does not continue the chain: it or the entry before was rewritten");
            self.report.add(Kind::Rewritten, Some(before.max(1)), message);
        }
    }

    /// The entry's seal, if its hash holds. Missing or altered values leave the hash intact.
    fn check_seal(&mut self, position: i64, entry: &RawDocument) -> Option<Seal> {
        let field = |key| Value::from(entry).get(key).unwrap_or(Value::NULL);
        let (operation, entity_id) = (field("operation").as_str().unwrap_or_default(), field("entityId"));
        let erasure =
            self.excuses.erasure_after(entity_id, position).filter(|_| record::is_erasable(operation, entity_id));
        let seal = match Seal::check(entry) {
            Ok(seal) => seal,
            // Erasure removes the overflow before the salt.
            Err(Flaw::ValuesAltered) if erasure.is_some() && entry::has_overflow(entry) => Seal::of(entry)?,
            Err(flaw) => {
                self.report.add(
                    Kind::Altered,
                    Some(position),
                    format!("entry {position} does not match its seal: {flaw}"),
                );
                return Seal::of(entry).filter(|_| flaw == Flaw::ValuesAltered);
            }
        };
        match (seal.salt, erasure) {
            (None, None) => {
                let message = format!("the values of entry {position} were removed, and no erasure accounts for that");
                self.report.add(Kind::Stripped, Some(position), message);
            }
            (Some(_), Some(erasure)) if erasure <= self.started_at => {
                self.unfinished.entry(erasure).or_insert_with(|| (exact_id(entity_id), 0)).1 += 1;
            }
            (Some(_), None) if record::OPERATIONS.contains(&operation) => self.list_record(position, entry, &seal),
            _ => {}
        }
        Some(seal)
    }

    fn list_record(&mut self, position: i64, entry: &RawDocument, seal: &Seal) {
        let Ok(Entry { event, .. }) = Entry::read(entry) else {
            return self.report.add(Kind::Foreign, Some(position), format!("entry {position} lacks an entry's fields"));
        };
        let signature = match (record::signature(entry), &self.checks.keys) {
            (None, _) => Signature::Absent,
            (_, None) => Signature::Unchecked,
            (_, Some(keys)) if record::is_signed_by(entry, seal, keys) => Signature::Valid,
            _ => Signature::Invalid,
        };
        if self.checks.keys.is_some() && signature != Signature::Valid {
            let message = format!("the {} at entry {position} is not signed by a given key", event.operation.as_str());
            self.report.add(Kind::Unsigned, Some(position), message);
        }
        let (actor, reason, recorded_on) = (event.actor, event.reason, Time(event.recorded_on));
        if event.operation == Operation::Erasure {
            let entity_id = exact_id(event.entity_id.value());
            self.report.erasures.push(ErasureRecord { position, entity_id, actor, reason, recorded_on, signature });
        } else if let Some(Anchor { before, cut, kept, .. }) = Anchor::read(entry) {
            let (before, cut) = (Time(before), cut.position);
            self.report.pruned = Some(PruneRecord { position, before, cut, kept, actor, signature });
        }
    }
}

impl PrunedPart {
    fn report_missing(&mut self, before: i64, report: &mut Report) {
        while let Some(position) = self.kept.next_if(|kept| *kept < before) {
            report.add(Kind::Missing, Some(position), format!("entry {position} is missing, although pruning kept it"));
            self.digest = None;
        }
    }
}
