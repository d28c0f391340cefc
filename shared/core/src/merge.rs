//! Keeps the stored fields that a struct does not know, so that an older replica of a service
//! does not erase what a newer one wrote.

use bson::{RawDocument, RawDocumentBuf};
use foldhash::{HashMap, HashMapExt};

use crate::raw::{Value, Writer, index_key};

/// Edited items are compared with at most this many candidates each, which bounds the time.
const MAX_CANDIDATES: usize = 64;

/// Applies the difference between `known` and `changed` to `stored`.
///
/// `known` is `stored` after a round trip through the struct, and `changed` is the struct after
/// the command. Untouched values keep their stored bytes, so also their BSON types.
pub fn keep_unknown_fields(stored: &RawDocument, known: &RawDocument, changed: &RawDocument) -> RawDocumentBuf {
    let mut out = Writer::with_capacity(stored.as_bytes().len());
    merge_documents(&mut out, stored.into(), known.into(), changed.into());
    out.finish()
}

fn merge(out: &mut Writer, key: &[u8], stored: Value<'_>, known: Value<'_>, changed: Value<'_>) {
    let same_kind = stored.kind == known.kind && known.kind == changed.kind;
    if known == changed {
        out.value(key, stored);
    } else if stored != known && same_kind && stored.is_document() {
        out.document(key, |out| merge_documents(out, stored, known, changed));
    } else if stored != known && same_kind && stored.is_array() {
        out.array(key, |out| merge_arrays(out, stored, known, changed));
    } else {
        out.value(key, changed);
    }
}

fn merge_documents<'a>(out: &mut Writer, stored: Value<'a>, known: Value<'a>, changed: Value<'a>) {
    let by_key =
        |document: Value<'a>| document.fields().map(|field| (field.key, field.value)).collect::<HashMap<_, _>>();
    let (known, mut unwritten) = (by_key(known), by_key(changed));
    for field in stored.fields() {
        match (known.get(field.key), unwritten.remove(field.key)) {
            (Some(known), Some(changed)) => merge(out, field.key, field.value, *known, changed),
            (None, Some(changed)) => _ = out.value(field.key, changed),
            (None, None) => _ = out.encoded(field.encoded),
            (Some(_), None) => {}
        }
    }
    // A default that the command left alone is no change of this command's.
    let is_new = |key, value| unwritten.contains_key(key) && known.get(key) != Some(&value);
    for field in changed.fields().filter(|field| is_new(field.key, field.value)) {
        out.encoded(field.encoded);
    }
}

fn merge_arrays(out: &mut Writer, stored: Value<'_>, known: Value<'_>, changed: Value<'_>) {
    let [stored, known, changed] = [stored, known, changed].map(|array| array.items().collect::<Vec<_>>());
    // A set or a filtering deserializer breaks the pairing of stored and known items.
    let origins = if stored.len() == known.len() { origins(&known, &changed) } else { vec![None; changed.len()] };
    for (index, (item, origin)) in changed.into_iter().zip(origins).enumerate() {
        match origin.filter(|_| item.is_container()) {
            Some(origin) => merge(out, index_key(index).as_ref(), stored[origin], known[origin], item),
            None => _ = out.value(index_key(index), item),
        }
    }
}

/// For each changed item, the known item that it was: an equal one, or else the most similar.
fn origins(known: &[Value<'_>], changed: &[Value<'_>]) -> Vec<Option<usize>> {
    let mut unclaimed: HashMap<_, Vec<_>> = HashMap::with_capacity(known.len());
    for (index, item) in known.iter().enumerate().rev() {
        unclaimed.entry(item.bytes).or_default().push(index);
    }
    let mut origins: Vec<_> = changed.iter().map(|item| unclaimed.get_mut(item.bytes)?.pop()).collect();
    let mut candidates: Vec<_> = unclaimed.into_values().flatten().collect();
    candidates.sort_unstable_by(|first, second| second.cmp(first));

    for (index, (item, origin)) in
        changed.iter().zip(&mut origins).enumerate().filter(|(_, (_, origin))| origin.is_none())
    {
        let likeness = |candidate: usize| {
            let shared = known[candidate].fields().zip(item.fields()).filter(|(was, is)| was == is).count();
            (shared, candidate == index)
        };
        let nearest = candidates.len().saturating_sub(MAX_CANDIDATES)..candidates.len();
        let best = nearest.max_by_key(|slot| likeness(candidates[*slot]));
        *origin = best.filter(|slot| likeness(candidates[*slot]) > (0, false)).map(|slot| candidates.remove(slot));
    }
    origins
}
