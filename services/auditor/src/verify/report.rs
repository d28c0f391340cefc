//! What `verify` found. It holds no recorded values.

use lastevent::Time;
use serde::Serialize;

/// Further findings are only counted.
const MAX_LISTED_FINDINGS: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// Whether there is no finding.
    pub ok: bool,
    /// How many entries were checked.
    pub entries: u64,
    /// The last of them.
    pub tip: Place,
    /// The first position that cannot be trusted. Its finding is the first in `findings`.
    pub first_bad_position: Option<i64>,
    pub finding_count: u64,
    /// Up to 100.
    pub findings: Vec<Finding>,
    pub erasures: Vec<ErasureRecord>,
    pub pruned: Option<PruneRecord>,
    /// The highest position that a given head vouches for.
    pub signed_through: Option<i64>,
    pub live: Option<LiveCounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Place {
    pub position: i64,
    /// In hex.
    pub hash: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub kind: Kind,
    pub position: Option<i64>,
    /// A whole sentence, without its full stop.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Kind {
    /// An entry does not match its own seal.
    Altered,
    Missing,
    /// An entry does not continue the one before it, or a head or an anchor names another hash.
    Rewritten,
    /// Values are gone, and no erasure accounts for that.
    Stripped,
    /// A document that is no entry, or one out of order.
    Foreign,
    /// An erasure or an anchor without a signature by a given key.
    Unsigned,
    /// A given head proves nothing: its signature is wrong, or it is older than the last prune.
    UnusableHead,
    UnfinishedErasure,
    UnfinishedPrune,
    /// A document is not as its last entry says.
    LiveMismatch,
}

impl Kind {
    /// Whether the trail was changed in a way that no command of lastevent explains.
    pub fn is_tampering(self) -> bool {
        !matches!(self, Self::UnusableHead | Self::UnfinishedErasure | Self::UnfinishedPrune | Self::LiveMismatch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Signature {
    Absent,
    /// No public key was given.
    Unchecked,
    Valid,
    Invalid,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ErasureRecord {
    pub position: i64,
    /// As `lastevent history` takes it.
    pub entity_id: String,
    pub actor: Option<String>,
    pub reason: Option<String>,
    pub recorded_on: Time,
    pub signature: Signature,
}

/// The last prune.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PruneRecord {
    /// Of the anchor.
    pub position: i64,
    pub before: Time,
    pub cut: i64,
    pub kept: i64,
    pub actor: Option<String>,
    pub signature: Signature,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct LiveCounts {
    pub documents: u64,
    /// Documents whose state the trail does not claim to know: erased, after a gap, or never baselined.
    pub unknown: u64,
}

impl Report {
    pub(super) fn add(&mut self, kind: Kind, position: Option<i64>, message: String) {
        let rank = |finding: &Finding| (!finding.kind.is_tampering(), finding.position.unwrap_or(i64::MAX));
        let finding = Finding { kind, position, message };
        self.findings.insert(self.findings.partition_point(|other| rank(other) <= rank(&finding)), finding);
        self.findings.truncate(MAX_LISTED_FINDINGS);
        self.first_bad_position =
            self.findings.iter().find(|first| first.kind.is_tampering()).and_then(|first| first.position);
        (self.ok, self.finding_count) = (false, self.finding_count + 1);
    }
}
