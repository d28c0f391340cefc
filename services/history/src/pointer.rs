//! Whether a change touched the value at a JSON Pointer.

use lastevent::core::raw::Value;
use lastevent::core::{Change, MASK, paths};

/// Whether `change` altered `pointer`: by a change at or below it, or by one to a parent that differs there.
pub(crate) fn touches(change: &Change<'_>, pointer: &str) -> bool {
    if below(change.path, pointer).is_some() {
        return true;
    }
    below(pointer, change.path).is_some_and(|rest| {
        let [old, new] = [change.old, change.value].map(|side| follow(side?, rest));
        // A masked parent hides which part of it changed.
        old != new || new.and_then(Value::as_str) == Some(MASK)
    })
}

/// What `pointer` adds to `parent`, if it lies at or below it.
fn below<'p>(pointer: &'p str, parent: &str) -> Option<&'p str> {
    pointer.strip_prefix(parent).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn follow<'v>(value: Value<'v>, pointer: &str) -> Option<Value<'v>> {
    paths::keys(pointer)
        .try_fold(value, |value, key| if value.as_str() == Some(MASK) { Some(value) } else { value.get(key) })
}
