//! The diff of two documents, computed on their bytes.

use bson::RawDocument;
use foldhash::{HashMap, HashMapExt};

use crate::align::{Step, align};
use crate::changes::{Changes, ChangesWriter};
use crate::paths::{Scope, push_key};
use crate::raw::{Field, Value, index_key};
use crate::secret::{hides, write_masked};

/// Each operation repeats its path, so a small document can have a patch of any size. Past this,
/// each changed top-level field is replaced whole.
const MAX_PATCH_BYTES: usize = 32 << 20;

/// The patch that turns `before` into `after`. Key order is no change; a value's type is.
pub fn diff(before: &RawDocument, after: &RawDocument) -> Changes {
    let fields = |document| Value::from(document).fields().collect::<Vec<_>>();
    diff_fields(&fields(before), &fields(after), &Scope::default())
}

pub(crate) fn diff_fields(before: &[Field<'_>], after: &[Field<'_>], secrets: &Scope<'_>) -> Changes {
    let mut differ = Differ::default();
    differ.documents(before, after, secrets);
    if differ.has_given_up() {
        differ = Differ { is_shallow: true, ..Differ::default() };
        differ.documents(before, after, secrets);
    }
    differ.changes.finish()
}

/// Whether two values differ in more than the order of keys.
pub(crate) fn differ(old: Value<'_>, new: Value<'_>) -> bool {
    let mut differ = Differ::default();
    differ.values(Some(old), Some(new), &Scope::default());
    !differ.changes.finish().is_empty()
}

#[derive(Default)]
struct Differ {
    path: String,
    changes: ChangesWriter,
    is_shallow: bool,
}

impl Differ {
    fn has_given_up(&self) -> bool {
        self.changes.bytes() > MAX_PATCH_BYTES && !self.is_shallow
    }

    fn documents(&mut self, before: &[Field<'_>], after: &[Field<'_>], secrets: &Scope<'_>) {
        // Only keys outside the unchanged ends can differ. Usually that leaves one or two.
        let head = before.iter().zip(after).take_while(|(old, new)| old.encoded == new.encoded).count();
        let (unchanged_head, before, after) = (&before[..head], &before[head..], &after[head..]);
        let tail =
            before.iter().rev().zip(after.iter().rev()).take_while(|(old, new)| old.encoded == new.encoded).count();
        let (changed_before, changed_after) = (&before[..before.len() - tail], &after[..after.len() - tail]);

        let mut sides = HashMap::with_capacity(changed_after.len());
        for field in changed_before {
            sides.insert(field.key, (Some(field.value), None));
        }
        for field in changed_after {
            sides.entry(field.key).or_insert((None, None)).1 = Some(field.value);
        }
        // BSON allows a key twice. As in JSON parsers, the last one counts.
        for field in unchanged_head.iter().rev() {
            if let Some((old, new)) = sides.get_mut(field.key) {
                old.get_or_insert(field.value);
                new.get_or_insert(field.value);
            }
        }
        for field in &after[after.len() - tail..] {
            sides.remove(field.key);
        }
        for field in changed_after.iter().chain(changed_before) {
            if let Some((old, new)) = sides.remove(field.key) {
                self.child(field.key, old, new, secrets);
            }
        }
    }

    fn arrays(&mut self, old: Value<'_>, new: Value<'_>, secrets: &Scope<'_>) {
        let (before, after): (Vec<_>, Vec<_>) = (old.items().collect(), new.items().collect());
        let Some(steps) = align(&before, &after) else {
            return self.record(Some(old), Some(new), secrets);
        };
        for Step { index, old, new } in steps {
            self.child(index_key(index).as_ref(), old, new, secrets);
        }
    }

    fn child(&mut self, key: &[u8], old: Option<Value<'_>>, new: Option<Value<'_>>, secrets: &Scope<'_>) {
        if old != new && !self.has_given_up() {
            let parent = self.path.len();
            push_key(&mut self.path, key);
            self.values(old, new, &secrets.child(key));
            self.path.truncate(parent);
        }
    }

    fn values(&mut self, before: Option<Value<'_>>, after: Option<Value<'_>>, secrets: &Scope<'_>) {
        match before.zip(after) {
            Some((old, new)) if old == new => {}
            Some((old, new)) if old.kind == new.kind && old.is_container() => {
                // A path into a secret would give away its keys.
                if self.is_shallow || hides(secrets, old) {
                    if differ(old, new) {
                        self.record(before, after, secrets);
                    }
                } else if old.is_array() {
                    self.arrays(old, new, secrets);
                } else {
                    self.documents(&old.fields().collect::<Vec<_>>(), &new.fields().collect::<Vec<_>>(), secrets);
                }
            }
            _ => self.record(before, after, secrets),
        }
    }

    fn record(&mut self, old: Option<Value<'_>>, new: Option<Value<'_>>, secrets: &Scope<'_>) {
        self.changes.push(&self.path, old, new, |out, key, value| write_masked(out, key, value, secrets, &[]));
    }
}
