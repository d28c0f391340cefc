//! Lines up the items of two arrays, in linear time and without a clock, so always alike.
//!
//! Myers' diff finds shorter scripts on hard inputs, but is bounded only by a deadline.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashMapExt};

use crate::raw::Value;

/// Past this many removals and as many additions, one `replace` of the array says it better.
const MAX_MOVES: usize = 128;

/// An item that was added, removed or (with both sides) may have changed in place.
pub(crate) struct Step<'a> {
    /// Its index once the earlier steps are applied.
    pub index: usize,
    pub old: Option<Value<'a>>,
    pub new: Option<Value<'a>>,
}

/// The steps from `before` to `after`, or `None` if the array was reordered wholesale.
pub(crate) fn align<'a>(before: &[Value<'a>], after: &[Value<'a>]) -> Option<Vec<Step<'a>>> {
    let head = before.iter().zip(after).take_while(|(old, new)| old == new).count();
    let (before, after) = (&before[head..], &after[head..]);
    let tail = before.iter().rev().zip(after.iter().rev()).take_while(|(old, new)| old == new).count();
    let (mut old, mut new) = (Side::new(&before[..before.len() - tail]), Side::new(&after[..after.len() - tail]));

    let (mut steps, mut removed, mut added) = (Vec::new(), 0, 0);
    loop {
        let (take_old, take_new) = match (old.peek(0), new.peek(0)) {
            (None, None) => return Some(steps),
            (Some(was), Some(is)) if was != is && (old.peek(1).is_none() || old.peek(1) != new.peek(1)) => {
                match (new.distance_to(was), old.distance_to(is)) {
                    (None, None) => (true, true),
                    (Some(to_add), Some(to_remove)) => (to_remove <= to_add, to_remove > to_add),
                    (returns, _) => (returns.is_none(), returns.is_some()),
                }
            }
            (was, is) => (was.is_some(), is.is_some()),
        };
        let step =
            Step { index: head + new.cursor, old: take_old.then(|| old.take()), new: take_new.then(|| new.take()) };
        removed += usize::from(!take_new);
        added += usize::from(!take_old);
        if removed.min(added) > MAX_MOVES {
            return None;
        }
        if step.old != step.new {
            steps.push(step);
        }
    }
}

/// One array, consumed from the front.
struct Side<'s, 'a> {
    items: &'s [Value<'a>],
    hashes: Vec<u64>,
    cursor: usize,
    /// Built on first need.
    occurrences: Option<Occurrences>,
}

/// Each hash's next index, and for each index the next one with the same hash.
type Occurrences = (HashMap<u64, usize>, Vec<Option<usize>>);

impl<'s, 'a> Side<'s, 'a> {
    fn new(items: &'s [Value<'a>]) -> Self {
        Self { items, hashes: items.iter().map(|item| content_hash(*item)).collect(), cursor: 0, occurrences: None }
    }

    fn peek(&self, ahead: usize) -> Option<u64> {
        self.hashes.get(self.cursor + ahead).copied()
    }

    fn take(&mut self) -> Value<'a> {
        self.cursor += 1;
        self.items[self.cursor - 1]
    }

    /// How many items lie before the next one with this hash.
    fn distance_to(&mut self, hash: u64) -> Option<usize> {
        let (first, following) = self.occurrences.get_or_insert_with(|| {
            let (mut first, mut following) = (HashMap::with_capacity(self.hashes.len()), vec![None; self.hashes.len()]);
            for (index, hash) in self.hashes.iter().enumerate().rev() {
                following[index] = first.insert(*hash, index);
            }
            (first, following)
        });
        let next = first.get_mut(&hash)?;
        while *next < self.cursor {
            *next = following[*next]?;
        }
        Some(*next - self.cursor)
    }
}

/// Ignores key order. A collision is harmless: paired items are still compared.
fn content_hash(value: Value<'_>) -> u64 {
    const HASHER: FixedState = FixedState::with_seed(0);
    if value.is_container() {
        let fields = value.fields().map(|field| HASHER.hash_one((field.key, content_hash(field.value))));
        fields.fold(value.kind as u64, u64::wrapping_add)
    } else {
        HASHER.hash_one((value.kind as u8, value.bytes))
    }
}
