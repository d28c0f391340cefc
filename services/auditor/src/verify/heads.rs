//! The given heads, compared with the chain as it passes them.

use lastevent::trail::Tip;
use lastevent::{Error, Result};

use super::Checks;
use super::report::{Kind, Report};

pub(super) struct Heads {
    /// Positions and hashes, the next one last.
    ahead: Vec<(i64, String)>,
    newest: Option<i64>,
    is_contradicted: bool,
}

impl Heads {
    pub fn new(checks: &Checks, report: &mut Report) -> Result<Self> {
        let mut ahead = Vec::new();
        for head in &checks.heads {
            let keys = checks.keys.as_ref().ok_or_else(|| {
                Error::stop(
                    "a head proves nothing without a public key",
                    "Pass --public-key, or set proof.public_key_file",
                )
            })?;
            if head.is_signed_by(keys) {
                ahead.push((head.position, head.hash.clone()));
            } else {
                let message = format!("the head for position {} is not signed by a given key", head.position);
                report.add(Kind::UnusableHead, None, message);
            }
        }
        ahead.sort_by(|one, other| other.cmp(one));
        let newest = ahead.first().map(|(position, _)| *position);
        Ok(Self { ahead, newest, is_contradicted: false })
    }

    /// Heads before this position name entries that are pruned, or that have a finding already.
    pub fn pass(&mut self, tip: Tip, report: &mut Report) {
        while let Some((position, hash)) = self.ahead.pop_if(|(position, _)| *position <= tip.position) {
            if position < tip.position || self.is_contradicted {
                continue;
            }
            if hash == const_hex::encode(tip.hash) {
                report.signed_through = Some(position);
            } else {
                let first = position.min(report.signed_through.unwrap_or(0) + 1);
                let message = format!(
                    "entry {position} is not the one that a head signed: the chain was rewritten from somewhere \
                     between entries {first} and {position}, or the head is of another trail"
                );
                report.add(Kind::Rewritten, Some(first), message);
                self.is_contradicted = true;
            }
        }
    }

    pub fn finish(&self, last_position: i64, cut: i64, report: &mut Report) {
        match self.newest {
            Some(signed) if signed > last_position => {
                let message = format!("the trail ends at entry {last_position}, but a head signed entry {signed}");
                report.add(Kind::Missing, Some(last_position + 1), message);
            }
            Some(signed) if signed < cut => {
                let message = format!(
                    "the newest head is for entry {signed}, and the trail is pruned through {cut}: give a later one"
                );
                report.add(Kind::UnusableHead, None, message);
            }
            _ => {}
        }
    }
}
