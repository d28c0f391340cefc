//! The trail holds each write exactly once, under the right name, and nothing else.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::Violation::{InventedInTrail, Misattributed, MissingFromTrail, RepeatedInTrail, WrongState};
use super::evidence::changes;
use super::{Evidence, Ledger, Record, Sent, Verdict};

pub(super) fn check(ledger: &Ledger, evidence: &Evidence, verdict: &mut Verdict) {
    let (mut by_key, mut anonymous) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for (_, entry) in changes(&evidence.trail) {
        match &entry.correlation_id {
            Some(key) => by_key.entry(key.as_str()).or_default().push(entry),
            None => anonymous.push(entry),
        }
    }
    for sent in &ledger.commands {
        check_command(sent, &by_key.remove(sent.key.as_str()).unwrap_or_default(), verdict);
    }
    for key in by_key.keys() {
        verdict.add(InventedInTrail, format!("nobody sent the command {key}"));
    }
    check_direct_writes(ledger, &anonymous, verdict);
}

fn check_command(sent: &Sent, entries: &[&Record], verdict: &mut Verdict) {
    let Sent { key, entity, answer, .. } = sent;
    let types: Vec<_> = entries.iter().map(|entry| entry.event_type.as_str()).collect();
    if types != answer.events {
        let violation = match types.len().cmp(&answer.events.len()) {
            _ if answer.events.is_empty() => InventedInTrail,
            Ordering::Less => MissingFromTrail,
            Ordering::Equal => Misattributed,
            Ordering::Greater => RepeatedInTrail,
        };
        let detail = format!("{key} on {entity} was answered with {:?}, and is recorded as {types:?}", answer.events);
        return verdict.add(violation, detail);
    }
    for entry in entries {
        let recorded = (&entry.entity, entry.actor.as_deref(), &entry.command_id, entry.version);
        let expected = (entity, Some(sent.actor), &answer.command_id, Some(answer.version));
        if recorded != expected {
            verdict.add(Misattributed, format!("{key} is recorded as {recorded:?}, not {expected:?}"));
        }
        if let Some((path, value)) = &sent.effect
            && entry.state().pointer(path) != Some(value)
        {
            verdict.add(WrongState, format!("{key} set {path} to {value}, and its entry has {}", entry.state));
        }
    }
}

fn check_direct_writes(ledger: &Ledger, entries: &[&Record], verdict: &mut Verdict) {
    #[derive(Debug, Default)]
    struct Tally {
        certain: usize,
        possible: usize,
        recorded: usize,
    }
    let mut tallies = HashMap::<_, Tally>::new();
    for write in &ledger.direct_writes {
        let tally = tallies.entry((&write.entity, write.note.clone())).or_default();
        tally.certain += usize::from(write.took_effect == Some(true));
        tally.possible += usize::from(write.took_effect != Some(false));
    }
    for entry in entries {
        let note = match (entry.event_type.as_str(), entry.operation.as_str()) {
            ("Deleted", "delete") => None,
            ("Unattributed", "update") => Some(entry.state()["note"].as_str().unwrap_or_default().to_owned()),
            _ => {
                verdict.add(InventedInTrail, format!("no write explains {entry:?}"));
                continue;
            }
        };
        tallies.entry((&entry.entity, note)).or_default().recorded += 1;
        if entry.actor.is_some() || entry.command_id.is_some() {
            verdict.add(Misattributed, format!("a direct write is credited to someone: {entry:?}"));
        }
    }
    for (write, tally) in tallies {
        let violation = match tally {
            Tally { certain, recorded, .. } if recorded < certain => MissingFromTrail,
            Tally { possible, recorded, .. } if recorded <= possible => continue,
            Tally { possible: 0, .. } => InventedInTrail,
            _ => RepeatedInTrail,
        };
        verdict.add(violation, format!("the direct write {write:?} has {tally:?}"));
    }
}
