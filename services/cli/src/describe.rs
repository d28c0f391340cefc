//! An event's changes as lines for people. Callers make them [`printable`](crate::output::printable).

use lastevent::core::Json;
use lastevent::core::raw::Value;
use lastevent::{Event, Operation, Time};

/// Lines show this much of a value, and this many of an event's changes; `--json` shows all.
const MAX_VALUE_CHARS: usize = 60;
const MAX_CHANGES: usize = 12;

/// What an event changed, and what its command said about it.
pub fn event(event: &Event, json: Json) -> Vec<String> {
    let changes = event.changes.iter().take(MAX_CHANGES).map(|change| {
        match [change.old, change.value].map(|side| side.map(|value| short(value, json))) {
            [Some(old), Some(new)] => format!("{} {old} -> {new}", change.path),
            [None, new] => format!("+{} {}", change.path, new.unwrap_or_default()),
            [Some(old), None] => format!("-{} {old}", change.path),
        }
    });
    let more = event.changes.iter().count().saturating_sub(MAX_CHANGES);
    let gap = event.data.as_ref().filter(|_| event.operation == Operation::Gap);
    let notes = [
        (more > 0).then(|| format!("and {more} more")),
        gap.and_then(|gap| gap.value().get("message")).map(|message| json.text(message)),
        (event.effective_on != event.recorded_on).then(|| format!("effective on {}", Time(event.effective_on))),
        event.reason.as_ref().map(|reason| format!("because: {reason}")),
    ];
    changes.chain(notes.into_iter().flatten()).collect()
}

pub fn short(value: Value<'_>, json: Json) -> String {
    let text = json.to_string(value);
    text.char_indices().nth(MAX_VALUE_CHARS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
}
