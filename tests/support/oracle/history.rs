//! The trail has no holes, and each entity's patches lead to its live document.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use json_patch::Patch;
use serde_json::{Value, json};

use super::Violation::{BrokenPatch, HoleInPositions, LiveDocumentDiffers, TrailOutOfOrder};
use super::{Evidence, Record, Verdict};

pub(super) fn check(evidence: &Evidence, verdict: &mut Verdict) {
    let (mut histories, mut previous) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for (position, entry) in &evidence.trail {
        if *position != previous + 1 {
            verdict.add(HoleInPositions, format!("position {position} follows {previous}"));
        }
        previous = *position;
        histories.entry(&entry.entity).or_default().push(entry);
    }
    for entity in histories.keys().copied().chain(evidence.live.keys()).collect::<BTreeSet<_>>() {
        let history = histories.get(entity).map_or(&[][..], Vec::as_slice);
        if let Some(pair) = history.windows(2).find(|pair| !follows(pair[0], pair[1])) {
            verdict.add(TrailOutOfOrder, format!("{:?} comes after {:?}", pair[1], pair[0]));
        }
        match (rebuild(history), evidence.live.get(entity)) {
            (Err(error), _) => verdict.add(BrokenPatch, format!("{entity}: {error}")),
            (Ok(rebuilt), live) if rebuilt.as_ref() != live => {
                verdict.add(LiveDocumentDiffers, format!("{entity} is {live:?}, and its patches give {rebuilt:?}"));
            }
            _ => {}
        }
    }
}

fn follows(earlier: &Record, later: &Record) -> bool {
    let is_new_command = later.command_id.is_some() && later.command_id != earlier.command_id;
    let has_next_version = match later.version.zip(earlier.version) {
        _ if later.operation == "insert" => later.version == Some(1),
        Some((later, earlier)) => later == earlier + i64::from(is_new_command),
        None => true,
    };
    earlier.sequence < later.sequence && has_next_version
}

/// The state that the patches alone lead to, checked against each entry's own on the way.
fn rebuild(history: &[&Record]) -> Result<Option<Value>> {
    let mut state = None;
    for command in history.chunk_by(|one, next| one.command_id.is_some() && one.command_id == next.command_id) {
        let Record { operation, sequence, .. } = command[0];
        let mut current = match (operation.as_str(), state) {
            ("insert", None) => json!({}),
            ("baseline", None) => command[0].state(),
            ("update" | "delete" | "baseline", Some(state)) => state,
            (_, state) => anyhow::bail!("the {operation} at {sequence} meets {state:?}"),
        };
        for entry in command {
            for change in serde_json::from_str::<Vec<Value>>(&entry.changes)? {
                let found = current.pointer(change["path"].as_str().unwrap_or_default());
                ensure!(change["op"] == "add" || found == change.get("old"), "{change} at {sequence} meets {found:?}");
                json_patch::patch(&mut current, &serde_json::from_value::<Patch>(json!([change]))?)?;
            }
        }
        ensure!(command.iter().all(|entry| entry.state() == current), "the state at {sequence} is not {current}");
        state = (operation != "delete").then_some(current);
    }
    Ok(state)
}
