//! Judges a run by what clients were told and what the servers hold.
//!
//! It shares no code with lastevent: it knows the documented formats, the drivers and a JSON Patch library.

mod bus;
mod effects;
mod evidence;
mod history;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;

pub use self::effects::Effects;
pub use self::evidence::{Evidence, Record};

const EXAMPLES_PER_KIND: usize = 5;

/// What the clients did, and what they were told.
#[derive(Clone, Default)]
pub struct Ledger {
    pub commands: Vec<Sent>,
    pub direct_writes: Vec<DirectWrite>,
    /// Attempts that got no final answer.
    pub retries: usize,
    /// Answers that said the key was already spent.
    pub replays: usize,
}

#[derive(Clone)]
pub struct Sent {
    /// The idempotency key, and also the correlation id by which its records are found.
    pub key: String,
    pub entity: String,
    pub actor: &'static str,
    /// A JSON pointer into the state, and the value that the command asked for there.
    pub effect: Option<(&'static str, Value)>,
    pub answer: Answer,
}

/// It has no events if the command was refused or changed nothing.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    pub command_id: Option<String>,
    pub version: i64,
    pub events: Vec<String>,
}

/// A write that skipped the service.
#[derive(Clone)]
pub struct DirectWrite {
    pub entity: String,
    /// What it set `note` to; `None` for a delete.
    pub note: Option<String>,
    /// `None` if the writer got an error, and cannot know.
    pub took_effect: Option<bool>,
}

/// A way to break a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    MissingFromTrail,
    RepeatedInTrail,
    InventedInTrail,
    Misattributed,
    WrongState,
    HoleInPositions,
    TrailOutOfOrder,
    BrokenPatch,
    LiveDocumentDiffers,
    MissingFromQueue,
    InventedInQueue,
    MessageDiffers,
    QueueOutOfOrder,
    ReadModelDiffers,
    ConsumerCountDiffers,
    VouchersDiffer,
}

/// Every violation found, with a sentence about each.
#[derive(Default)]
pub struct Verdict(BTreeMap<Violation, Vec<String>>);

impl Verdict {
    pub fn of(ledger: &Ledger, evidence: &Evidence) -> Self {
        let mut verdict = Self::default();
        writes::check(ledger, evidence, &mut verdict);
        history::check(evidence, &mut verdict);
        bus::check(evidence, &mut verdict);
        evidence.effects.iter().for_each(|effects| effects.check(evidence, &mut verdict));
        verdict
    }

    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn has(&self, violation: Violation) -> bool {
        self.0.contains_key(&violation)
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.0.is_empty(), "{self}");
    }

    fn add(&mut self, violation: Violation, detail: String) {
        self.0.entry(violation).or_default().push(detail);
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (violation, details) in &self.0 {
            writeln!(f, "{violation:?}: {}", details.len())?;
            details.iter().take(EXAMPLES_PER_KIND).try_for_each(|detail| writeln!(f, "  {detail}"))?;
        }
        Ok(())
    }
}
