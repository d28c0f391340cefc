//! The queue got each change in the trail at least once, first in that order, and nothing else.

use std::collections::{HashMap, HashSet};

use super::Violation::{InventedInQueue, MessageDiffers, MissingFromQueue, QueueOutOfOrder, RepeatedInTrail};
use super::evidence::changes;
use super::{Evidence, Verdict};

pub(super) fn check(evidence: &Evidence, verdict: &mut Verdict) {
    let mut entries = HashMap::new();
    for (position, entry) in &evidence.trail {
        if entries.insert(&entry.id, (*position, entry)).is_some() {
            verdict.add(RepeatedInTrail, format!("entry {position} has the id of an earlier one"));
        }
    }
    let (mut delivered, mut latest) = (HashSet::new(), HashMap::new());
    for message in &evidence.messages {
        let Some((position, entry)) = entries.get(&message.id) else {
            verdict.add(InventedInQueue, format!("the trail lacks {message:?}"));
            continue;
        };
        if message != *entry {
            verdict.add(MessageDiffers, format!("{message:?} is recorded as {entry:?}"));
        }
        if delivered.insert(&message.id)
            && let Some(overtaker) = latest.insert(&entry.entity, position).filter(|earlier| *earlier > position)
        {
            verdict.add(QueueOutOfOrder, format!("{}: entry {position} first came after {overtaker}", entry.entity));
        }
    }
    for (position, entry) in changes(&evidence.trail) {
        if !delivered.contains(&entry.id) {
            verdict.add(MissingFromQueue, format!("entry {position}, on {}, never came", entry.entity));
        }
    }
}
