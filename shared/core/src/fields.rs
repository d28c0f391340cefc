//! The choice of fields that `state` and `changes` show on the bus.

use std::borrow::Cow;
use std::sync::Arc;

use crate::changes::ChangesWriter;
use crate::event::Event;
use crate::paths::{self, InvalidPath, Pattern, Scope};
use crate::raw::{Value, Writer};

/// The `publish_fields` of one collection. `_id` is always among them.
#[derive(Clone, Debug)]
pub struct Fields(Option<Vec<Pattern>>);

impl Fields {
    pub const ALL: Self = Self(None);

    /// Takes `*`, names of top-level fields, and JSON Pointers.
    pub fn new(chosen: &[impl AsRef<str>]) -> Result<Self, InvalidPath> {
        let mut patterns = vec![vec!["_id".to_owned()]];
        for name in chosen.iter().map(AsRef::as_ref) {
            match name {
                "*" => return Ok(Self::ALL),
                _ if name.contains(['/', '.']) => patterns.push(paths::parse_pattern(name)?),
                _ => patterns.push(paths::parse_pattern(&format!("/{name}"))?),
            }
        }
        if let Some(pattern) =
            patterns.iter().find(|pattern| pattern[1..].iter().any(|key| key.parse::<usize>().is_ok()))
        {
            let problem = "names one item of an array, whose items move: use * in place of the number";
            return Err(InvalidPath { path: format!("/{}", pattern.join("/")), problem });
        }
        Ok(Self(Some(patterns)))
    }

    /// Whether any of a top-level field is chosen.
    pub fn shows(&self, field: &str) -> bool {
        self.0.as_ref().is_none_or(|patterns| !Scope::root(patterns).child(field.as_bytes()).is_outside())
    }

    /// Whether a top-level field is chosen whole.
    pub fn shows_all_of(&self, field: &str) -> bool {
        self.0.as_ref().is_none_or(|patterns| Scope::root(patterns).child(field.as_bytes()).is_matched())
    }

    /// The event with only the chosen fields. Its patch still leads from one shown state to the next.
    pub fn select<'e>(&self, event: &'e Event) -> Cow<'e, Event> {
        let Some(patterns) = &self.0 else { return Cow::Borrowed(event) };
        let root = Scope::root(patterns);
        let state = event.state.as_deref().map(|state| {
            let mut out = Writer::new();
            write_chosen_fields(&mut out, state.into(), &root);
            Arc::new(out.finish())
        });
        let mut changes = ChangesWriter::default();
        for change in event.changes.iter() {
            let scope = paths::keys(change.path).fold(root.clone(), |scope, key| scope.child(key.as_bytes()));
            if !scope.is_outside() {
                changes.push(change.path, change.old, change.value, |out, key, value| {
                    write_chosen(out, key, value, &scope)
                });
            }
        }
        Cow::Owned(Event { state, changes: changes.finish(), ..event.clone() })
    }
}

fn write_chosen(out: &mut Writer, key: &[u8], value: Value<'_>, scope: &Scope<'_>) {
    if scope.is_matched() {
        out.value(key, value);
    } else if scope.fits(value) {
        out.container(value.kind, key, |out| write_chosen_fields(out, value, scope));
    } else {
        // Only something inside was chosen, and this value has no such inside.
        out.value(key, Value::NULL);
    }
}

fn write_chosen_fields(out: &mut Writer, container: Value<'_>, scope: &Scope<'_>) {
    for field in container.fields() {
        let scope = scope.child(field.key);
        if !scope.is_outside() {
            write_chosen(out, field.key, field.value, &scope);
        }
    }
}
