//! What an anchor seals: where the trail was cut, and exactly which older entries stay.

use lastevent::bson::{DateTime, RawDocument};
use lastevent::core::raw::{OwnedValue, Value, Writer};
use lastevent::core::seal::Hash;
use lastevent::trail::Tip;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug)]
pub(crate) struct Anchor {
    /// The time that the operator asked for.
    pub before: DateTime,
    /// The last position that was pruned, and its hash, from which the chain goes on.
    pub cut: Tip,
    pub kept: i64,
    /// SHA-256 of the kept entries' hashes, in order.
    pub digest: Hash,
    /// The step from each kept position to the next, in LEB128: mostly one byte an entry.
    steps: Vec<u8>,
}

/// Collects the kept entries, in order.
#[derive(Default)]
pub(crate) struct Keeping {
    count: i64,
    last: i64,
    steps: Vec<u8>,
    digest: Sha256,
}

impl Keeping {
    pub fn add(&mut self, position: i64, hash: &Hash) {
        let mut step = position - self.last;
        while step >= 0x80 {
            self.steps.push(step as u8 | 0x80);
            step >>= 7;
        }
        self.steps.push(step as u8);
        self.digest.update(hash);
        (self.count, self.last) = (self.count + 1, position);
    }

    pub fn anchor(self, before: DateTime, cut: Tip) -> Anchor {
        Anchor { before, cut, kept: self.count, digest: self.digest.finalize().into(), steps: self.steps }
    }
}

impl Anchor {
    /// `None` if the entry's `event` does not describe a cut before the entry itself.
    pub fn read(entry: &RawDocument) -> Option<Self> {
        let (position, data) = (Value::from(entry).get("_id")?.as_integer()?, Value::from(entry).get("event")?);
        let bytes = |key| Some(data.get(key)?.as_binary()?.1);
        let cut = data.get("cut")?.as_integer().filter(|cut| (1..position).contains(cut))?;
        Some(Self {
            before: data.get("before")?.as_date()?,
            cut: Tip { position: cut, hash: bytes("hash")?.try_into().ok()? },
            kept: data.get("kept")?.as_integer()?,
            digest: bytes("digest")?.try_into().ok()?,
            steps: bytes("positions")?.to_vec(),
        })
    }

    /// The entry's `event`.
    pub fn data(&self) -> OwnedValue {
        let mut data = Writer::with_capacity(self.steps.len() + 256);
        data.date("before", self.before).int64("cut", self.cut.position).binary("hash", &self.cut.hash);
        data.int64("kept", self.kept).binary("digest", &self.digest).binary("positions", &self.steps);
        data.finish().into()
    }

    pub fn kept_positions(&self) -> KeptPositions {
        Positions { steps: self.steps.clone().into_iter(), last: 0 }.peekable()
    }
}

pub(crate) type KeptPositions = std::iter::Peekable<Positions>;

pub(crate) struct Positions {
    steps: std::vec::IntoIter<u8>,
    last: i64,
}

impl Iterator for Positions {
    type Item = i64;

    fn next(&mut self) -> Option<i64> {
        for (shift, byte) in (0..63).step_by(7).zip(&mut self.steps) {
            self.last = self.last.checked_add(i64::from(byte & 0x7f) << shift)?;
            if byte < 0x80 {
                return Some(self.last);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kept_positions_survive_their_encoding() {
        let positions = [1, 2, 129, 257, 16_641, 1 << 40, i64::MAX];
        let mut keeping = Keeping::default();
        positions.iter().for_each(|position| keeping.add(*position, &[7; 32]));
        let anchor = keeping.anchor(DateTime::MIN, Tip { position: i64::MAX, hash: [0; 32] });
        assert_eq!(anchor.kept_positions().collect::<Vec<_>>(), positions);
    }
}
