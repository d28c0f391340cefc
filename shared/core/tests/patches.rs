//! Patches over random documents, checked with a JSON Patch library that is not ours.

use std::sync::Arc;

use bson::spec::BinarySubtype;
use bson::{Bson, Document, RawDocumentBuf, doc};
use lastevent_core::raw::Value;
use lastevent_core::{
    Changes, ClusterTime, Deriver, Event, Fields, Json, Position, Rules, Secrets, diff, keep_unknown_fields,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Few keys and few values, so that two documents have much in common.
fn key() -> impl Strategy<Value = String> {
    prop::sample::select(vec!["a", "b", "c", "", "0", "-", "~1", "a/b", "$date", "é\"\n"]).prop_map(String::from)
}

fn value() -> impl Strategy<Value = Bson> {
    let leaf = prop_oneof![
        4 => (0..4).prop_map(Bson::Int32),
        1 => any::<i64>().prop_map(Bson::Int64),
        1 => any::<u64>().prop_map(|bits| Bson::Double(f64::from_bits(bits))),
        1 => ".{0,4}".prop_map(Bson::String),
        1 => any::<i64>().prop_map(|millis| bson::DateTime::from_millis(millis >> 18).into()),
        1 => any::<[u8; 16]>().prop_map(|bytes| bson::Decimal128::from_bytes(bytes).into()),
        1 => any::<[u8; 12]>().prop_map(|bytes| bson::oid::ObjectId::from_bytes(bytes).into()),
        1 => any::<[u8; 16]>().prop_map(|bytes| bson::Binary { subtype: BinarySubtype::Uuid, bytes: bytes.into() }.into()),
        1 => prop::sample::select(vec![Bson::Null, Bson::Boolean(true), Bson::MinKey, Bson::Undefined]),
    ];
    leaf.prop_recursive(4, 48, 8, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..8).prop_map(Bson::Array),
            fields(inner).prop_map(Bson::Document)
        ]
    })
}

fn fields(value: impl Strategy<Value = Bson>) -> impl Strategy<Value = Document> {
    prop::collection::vec((key(), value), 0..6).prop_map(Document::from_iter)
}

/// A document and what a few edits, anywhere in it, make of it.
fn before_and_after() -> impl Strategy<Value = (Document, Document)> {
    let edits = prop::collection::vec((any::<[u8; 6]>(), key(), value()), 1..6);
    (fields(value()), edits).prop_map(|(before, edits)| {
        let mut after = Bson::Document(before.clone());
        edits.into_iter().for_each(|(choices, key, value)| edit(&mut after, &choices, key, value));
        (before, after.as_document().unwrap().clone())
    })
}

fn edit(place: &mut Bson, choices: &[u8], key: String, value: Bson) {
    let (choice, later) = choices.split_first().map_or((0, &[][..]), |(choice, later)| (usize::from(*choice), later));
    match place {
        Bson::Document(fields) if choice % 4 == 0 || fields.is_empty() => _ = fields.insert(key, value),
        Bson::Document(fields) if choice % 8 == 1 => _ = fields.remove(key),
        Bson::Document(fields) => {
            let index = choice / 8 % fields.len();
            edit(fields.iter_mut().nth(index).unwrap().1, later, key, value);
        }
        Bson::Array(items) => match (choice % 4, choice / 4 % items.len().max(1)) {
            (kind, index) if kind == 0 || items.is_empty() => items.insert(index, value),
            (1, index) => _ = items.remove(index),
            (2, index) => items.rotate_left(index),
            (_, index) => edit(&mut items[index], later, key, value),
        },
        leaf => *leaf = value,
    }
}

fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().unwrap()
}

fn json<'a>(value: impl Into<Value<'a>>) -> serde_json::Value {
    serde_json::from_str(&Json::default().to_string(value.into())).unwrap()
}

/// Applies each operation in turn, having checked its `old` against what is there.
fn patched(mut state: serde_json::Value, changes: &Changes) -> serde_json::Value {
    for operation in json(changes.as_array()).as_array().unwrap() {
        if let Some(old) = operation.get("old") {
            assert_eq!(state.pointer(operation["path"].as_str().unwrap()), Some(old));
        }
        json_patch::patch(&mut state, &[serde_json::from_value(operation.clone()).unwrap()]).unwrap();
    }
    state
}

fn with_keys_reversed(value: &Bson) -> Bson {
    match value {
        Bson::Document(fields) => {
            let reversed = fields.iter().collect::<Vec<_>>().into_iter().rev();
            Bson::Document(reversed.map(|(key, value)| (key.clone(), with_keys_reversed(value))).collect())
        }
        Bson::Array(items) => items.iter().map(with_keys_reversed).collect(),
        other => other.clone(),
    }
}

/// The events for inserting `before` and replacing it with `after`.
fn events(before: Document, after: Document, secrets: &[&str]) -> Vec<Event> {
    let rules = Rules::new("/shop/things", "thing");
    let rules = Rules { secrets: Secrets::new(secrets, &rules.stamp).unwrap(), ..rules };
    let (mut deriver, mut events) = (Deriver::new(Arc::new(rules), [0; 16], Position::default()), Vec::new());
    let time = ClusterTime::default().next();
    for change in [
        doc! { "operationType": "insert", "clusterTime": time, "fullDocument": &before },
        doc! { "operationType": "replace", "clusterTime": time, "fullDocument": after, "fullDocumentBeforeChange": before },
    ] {
        deriver.derive(&raw(&change), |_, _| true, &mut events);
    }
    events
}

fn pattern() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["/a", "/a/b", "/b/*", "/c/*/a", "/*/c", "/a~1b/a", "/b/*/*/b"])
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_patch_turns_the_earlier_state_into_the_later((before, after) in before_and_after()) {
        let (before, after) = (raw(&before), raw(&after));
        prop_assert_eq!(patched(json(&before), &diff(&before, &after)), json(&after));
    }

    #[test]
    fn also_between_unrelated_documents(before in fields(value()), after in fields(value())) {
        let (before, after) = (raw(&before), raw(&after));
        prop_assert_eq!(patched(json(&before), &diff(&before, &after)), json(&after));
    }

    #[test]
    fn key_order_is_no_change(document in fields(value())) {
        let reversed = with_keys_reversed(&document.clone().into());
        prop_assert!(diff(&raw(&document), &raw(reversed.as_document().unwrap())).is_empty());
    }

    #[test]
    fn patches_chain_under_secrets_and_chosen_fields((before, after) in before_and_after(), secret in pattern(), chosen in pattern()) {
        for fields in [Fields::ALL, Fields::new(&[chosen]).unwrap()] {
            let mut state = serde_json::json!({});
            for event in events(before.clone(), after.clone(), &[secret]) {
                let shown = fields.select(&event);
                state = patched(state, &shown.changes);
                prop_assert_eq!(&state, &json(shown.state.as_deref().unwrap()));
            }
        }
    }

    #[test]
    fn a_struct_that_knows_every_field_is_stored_as_it_is((before, after) in before_and_after()) {
        let merged = keep_unknown_fields(&raw(&before), &raw(&before), &raw(&after));
        prop_assert!(diff(&merged, &raw(&after)).is_empty());
    }
}

#[test]
fn a_repeated_key_counts_once_as_in_json() {
    let before = bson::rawdoc! { "a": 1, "b": 1, "a": 2, "c": 1, "c": 2 };
    for after in [bson::rawdoc! { "a": 1, "b": 2, "c": 2 }, bson::rawdoc! { "a": 5, "b": 1, "a": 2, "c": 3, "c": 2 }] {
        assert_eq!(patched(json(&before), &diff(&before, &after)), json(&after));
        assert_eq!(patched(json(&after), &diff(&after, &before)), json(&before));
    }
}

#[test]
fn scattered_edits_of_a_long_array_are_one_operation_each() {
    let before: Vec<i32> = (0..1000).collect();
    let mut after = before.clone();
    after.insert(900, -1);
    after[500] = -2;
    after.remove(100);
    let changes = diff(&raw(&doc! { "items": before }), &raw(&doc! { "items": after }));
    let summary: Vec<_> = changes.iter().map(|change| (change.op.as_str(), change.path)).collect();
    assert_eq!(summary, [("remove", "/items/100"), ("replace", "/items/499"), ("add", "/items/899")]);
}

#[test]
fn a_long_key_does_not_multiply_the_patch() {
    let key = "k".repeat(100_000);
    let [before, after] =
        [0, 50_000].map(|items| RawDocumentBuf::try_from(&doc! { &key: Vec::from_iter(0..items) }).unwrap());
    let changes = diff(&before, &after);
    assert!(changes.iter().map(|change| change.value).eq([Value::from(&after).get(&key)]));
}
