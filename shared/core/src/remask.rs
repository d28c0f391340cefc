//! Masking of events that were recorded before a path became secret.

use bson::spec::ElementType as Kind;

use crate::changes::{Changes, ChangesWriter};
use crate::event::Event;
use crate::paths::{self, Scope};
use crate::raw::{OwnedValue, Value};
use crate::secret::{MASK, Secrets, hides, write_masked};

impl Secrets {
    /// Masks an event that was recorded earlier, perhaps before some of these paths were secret.
    pub fn mask(&self, mut event: Event) -> Event {
        if self.is_empty() || event.operation.is_always_delivered() {
            return event;
        }
        let root = self.state();
        event.data = event.data.map(|data| OwnedValue::written(|out| self.write_event_data(out, data.value())));
        event.corrected =
            event.corrected.map(|fields| OwnedValue::written(|out| write_masked(out, b"", fields.value(), &root, &[])));
        event.state = event.state.map(|state| self.mask_state(&Value::from(&**state).fields().collect::<Vec<_>>()));
        event.changes = self.mask_changes(&event.changes);
        event
    }

    /// Changes inside a secret become one change of the secret itself, since keys can be secret too.
    fn mask_changes(&self, changes: &Changes) -> Changes {
        let (mut masked, mut last_secret) = (ChangesWriter::default(), None);
        for change in changes.iter() {
            match self.scope_at(change.path) {
                Ok(scope) => masked.push(change.path, change.old, change.value, |out, key, value| {
                    write_masked(out, key, value, &scope, &[])
                }),
                Err(secret) if last_secret.replace(secret) == Some(secret) => {}
                Err(secret) => {
                    masked.push(secret, Some(Value::NULL), Some(Value::NULL), |out, key, _| _ = out.text(key, MASK))
                }
            }
        }
        masked.finish()
    }

    /// The scope at a pointer, or the pointer of the masked value that it leads into.
    fn scope_at<'p>(&self, pointer: &'p str) -> Result<Scope<'_>, &'p str> {
        const ARRAY: Value<'_> = Value { kind: Kind::Array, bytes: &[] };
        let mut scope = self.state();
        for (key, parent) in paths::keys(pointer).zip([""].into_iter().chain(paths::ancestors(pointer))) {
            let may_be_index = !parent.is_empty() && key.parse::<usize>().is_ok();
            if scope.is_matched() || may_be_index && hides(&scope, ARRAY) {
                return Err(parent);
            }
            scope = scope.child(key.as_bytes());
        }
        Ok(scope)
    }
}
