//! What `changes` and `state` show, and what they must not.

use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{Bson, DateTime, Decimal128, Document, RawDocumentBuf, doc};
use futures_util::TryStreamExt;
use lastevent::core::raw::{Value as RawValue, Writer};
use lastevent::core::seal::Seal;
use lastevent_tests::{World, stamped};
use serde_json::{Value, json};

/// Inserts a document, applies each update, and returns the events and entries of those updates.
async fn after_updates(
    world: &World<'_>,
    mut document: Document,
    updates: Vec<mongodb::options::UpdateModifications>,
) -> (Vec<Value>, Vec<Document>) {
    let (mut queue, _workers, count) = (world.queue("#").await, world.start_workers().await, updates.len() + 1);
    document.insert("_id", 1);
    world.customers().insert_one(document).await.unwrap();
    for update in updates {
        world.customers().update_one(doc! { "_id": 1 }, update).await.unwrap();
    }
    let events = queue.take(count).await;
    for pair in events.windows(2) {
        let mut state = pair[0]["data"]["state"].clone();
        json_patch::patch(
            &mut state,
            &serde_json::from_value::<json_patch::Patch>(pair[1]["data"]["changes"].clone()).unwrap(),
        )
        .unwrap();
        assert!(state == pair[1]["data"]["state"], "the patch does not lead to the state");
    }
    let changes = events[1..].iter().map(|event| event["data"]["changes"].clone()).collect();
    (changes, world.trail(count).await.split_off(1))
}

#[tokio::test]
async fn a03_array_edits_are_short_patches_that_apply() {
    let document = doc! { "items": (0..200).collect::<Vec<_>>(), "long": (0..50_000).collect::<Vec<_>>() };
    let updates = vec![
        doc! { "$pull": { "items": 3 } }.into(),
        vec![doc! { "$set": { "items": { "$slice": ["$items", 150] } } }].into(),
        vec![doc! { "$set": { "long": { "$reverseArray": "$long" } } }].into(),
    ];
    let (changes, _) = after_updates(&World::new().await, document, updates).await;
    assert_eq!(changes[0], json!([{ "op": "remove", "path": "/items/3", "old": 3 }]));
    assert_eq!(changes[1].as_array().unwrap().len(), 49);
    assert_eq!((changes[2].as_array().unwrap().len(), &changes[2][0]["path"]), (1, &json!("/long")));
}

#[tokio::test]
async fn a04_a05_null_is_not_absent_and_key_order_is_no_change() {
    let updates = [
        doc! { "$set": { "note": null } },
        doc! { "$unset": { "note": "" } },
        doc! { "$set": { "address": { "zip": 1, "city": "Graz" } } },
    ];
    let document = doc! { "note": "text", "address": { "city": "Graz", "zip": 1 } };
    let (changes, _) = after_updates(&World::new().await, document, updates.map(Into::into).into()).await;
    assert_eq!(changes[0], json!([{ "op": "replace", "path": "/note", "old": "text", "value": null }]));
    assert_eq!(changes[1], json!([{ "op": "remove", "path": "/note", "old": null }]));
    assert_eq!(changes[2], json!([]));
}

#[tokio::test]
async fn a06_the_smallest_differences_are_kept_with_their_types() {
    let decimal = |text: &str| Bson::from(text.parse::<Decimal128>().unwrap());
    let pairs: [(&str, Bson, Bson); 4] = [
        ("date", DateTime::from_millis(1_000).into(), DateTime::from_millis(1_001).into()),
        ("id", ObjectId::new().into(), ObjectId::new().into()),
        ("price", decimal("2.501"), decimal("2.502")),
        ("count", Bson::Int32(7), Bson::Int64(7)),
    ];
    let document = pairs.iter().map(|(key, old, _)| (key.to_string(), old.clone())).collect();
    let updates = pairs.iter().map(|(key, _, new)| doc! { "$set": { *key: new } }.into()).collect();
    let (changes, trail) = after_updates(&World::new().await, document, updates).await;
    for ((key, old, new), entry) in pairs.iter().zip(&trail) {
        let expected = doc! { "op": "replace", "path": format!("/{key}"), "old": old, "value": new };
        assert_eq!(entry.get_array("changes").unwrap(), &[expected.into()]);
    }
    assert_eq!([&changes[0][0]["value"], &changes[2][0]["value"]], ["1970-01-01T00:00:01.001Z", "2.502"]);
}

#[tokio::test]
async fn a07_every_value_and_key_has_a_rendering() {
    let extended = |json: Value| Bson::try_from(json).unwrap();
    let cases = [
        (Bson::Int64(i64::MAX), json!(i64::MAX)),
        (Bson::Double(f64::NAN), json!("NaN")),
        (Bson::Double(f64::NEG_INFINITY), json!("-Infinity")),
        (Bson::Double(-0.0), json!(-0.0)),
        (extended(json!({ "$numberDecimal": "1E+6000" })), json!("1E+6000")),
        (DateTime::from_millis(253_402_300_799_999).into(), json!("9999-12-31T23:59:59.999Z")),
        (DateTime::from_millis(-62_135_596_800_000).into(), json!("0001-01-01T00:00:00.000Z")),
        (DateTime::MAX.into(), json!(i64::MAX)),
        (
            extended(json!({ "$binary": { "base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "04" } })),
            json!("00010203-0405-0607-0809-0a0b0c0d0e0f"),
        ),
        (
            extended(json!({ "$binary": { "base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": "03" } })),
            json!("AAECAwQFBgcICQoLDA0ODw=="),
        ),
        (extended(json!({ "$binary": { "base64": "AQI=", "subType": "02" } })), json!("AQI=")),
        (extended(json!({ "$regularExpression": { "pattern": "a\"b", "options": "i" } })), json!("/a\"b/i")),
        (extended(json!({ "$timestamp": { "t": 5, "i": 6 } })), json!({ "t": 5, "i": 6 })),
        (extended(json!({ "$code": "f()", "$scope": { "x": 1 } })), json!({ "code": "f()", "scope": { "x": 1 } })),
        (
            extended(json!({ "$dbPointer": { "$ref": "a.b", "$id": { "$oid": "0123456789abcdef01234567" } } })),
            json!({ "namespace": "a.b", "id": "0123456789abcdef01234567" }),
        ),
        (Bson::Symbol("s".into()), json!("s")),
        (Bson::JavaScriptCode("f()".into()), json!("f()")),
        (Bson::Undefined, json!(null)),
        (Bson::MinKey, json!("MinKey")),
        (Bson::MaxKey, json!("MaxKey")),
        ("nul\0 \u{2028}😀".into(), json!("nul\0 \u{2028}😀")),
        (doc! { "": 1, "a.b": 2, "$date": 3, "~/": 4 }.into(), json!({ "": 1, "a.b": 2, "$date": 3, "~/": 4 })),
    ];
    let mut odd = Writer::new();
    odd.int32("_id", 1).value(
        "list",
        RawValue::from(
            &RawDocumentBuf::try_from(&doc! { "v": cases.iter().map(|case| &case.0).collect::<Vec<_>>() }).unwrap(),
        )
        .get("v")
        .unwrap(),
    );
    odd.text(b"bad \xff", b"bytes \xc3")
        .container(ElementType::EmbeddedDocument, "twice", |twice| _ = twice.int32("k", 1).int32("k", 2));
    let odd = odd.finish();

    let world = World::new().await;
    let (mut queue, _workers) = (world.queue("#").await, world.start_workers().await);
    world.customers().insert_one(doc! { "_id": 0 }).await.unwrap();
    lastevent::mongo::insert_in_order(&world.database, "customers", std::slice::from_ref(&odd)).await.unwrap();
    world.customers().replace_one(doc! { "_id": 1 }, doc! { "plain": true }).await.unwrap();

    let events = queue.take(3).await;
    let list: Vec<_> = cases.into_iter().map(|case| case.1).collect();
    assert_eq!(
        events[1]["data"]["state"],
        json!({ "_id": 1, "list": list, "bad \u{fffd}": "bytes \u{fffd}", "twice": { "k": 2 } })
    );
    assert_eq!(events[2]["data"]["changes"].as_array().unwrap().len(), 4);
    world.caught_up("audit").await;
    let entries = lastevent::Trail::new(&world.database, &world.config().collections[0])
        .scan(0, doc! {})
        .try_concat()
        .await
        .unwrap();
    assert_eq!(entries[1].value().get("state").unwrap().bytes, odd.as_bytes(), "the trail keeps every byte");
    assert!(entries.len() == 3 && entries.iter().all(|entry| Seal::check(entry).is_ok()));
}

#[tokio::test]
async fn a08_a_secret_shows_as_changed_and_its_value_shows_nowhere() {
    let world = World::new().await;
    world.configure("secret = ['/login/passwordHash', '/cards/*/number', '/lastEvent/data/pin']");
    let (mut queue, workers) = (world.queue("#").await, world.start_workers().await);
    let login = doc! { "user": "u", "passwordHash": "hush-1" };
    world
        .customers()
        .insert_one(stamped(doc! { "_id": 1, "login": login, "cards": [{ "number": "hush-2" }] }, "Registered", 1))
        .await
        .unwrap();
    let data = doc! { "pin": "hush-3", "new": [{ "PasswordHash": "hush-4" }], "kept": 1 };
    for fields in [
        doc! { "login.passwordHash": "hush-4", "lastEvent": { "type": "Reset", "data": data, "commandId": 2, "corrected": { "login": { "passwordHash": "hush-5" } } } },
        doc! { "login": { "passwordHash": { "hush-6": "hush-7" } } },
        doc! { "login.passwordHash.hush-8": 1 },
        doc! { "cards": ["hush-9", { "number": "hush-10" }] },
        doc! { "login": "hush-11" },
    ] {
        world.customers().update_one(doc! { "_id": 1 }, doc! { "$set": fields }).await.unwrap();
    }
    world.customers().delete_one(doc! { "_id": 1 }).await.unwrap();

    let (events, trail) = (queue.take(7).await, world.trail(7).await);
    let changed = json!([{ "op": "replace", "path": "/login/passwordHash", "old": "***", "value": "***" }]);
    assert_eq!([&events[1]["data"]["changes"], &events[3]["data"]["changes"]], [&changed; 2]);
    assert_eq!(events[1]["data"]["event"], json!({ "pin": "***", "new": [{ "PasswordHash": "***" }], "kept": 1 }));
    assert_eq!(events[6]["data"]["state"], json!({ "_id": 1, "login": "***", "cards": ["***", { "number": "***" }] }));
    let everything = format!("{events:?} {trail:?} {} {}", workers[0].log(), workers[1].log());
    assert!(!everything.contains("hush"), "{everything}");
}

#[tokio::test]
async fn the_bus_gets_the_chosen_types_and_fields_and_the_trail_gets_all() {
    let world = World::new().await;
    world.configure_collections(
        "[[collection]]\nname = 'customers'\npublish_fields = ['name', '/address/city']\npublish_types = ['Relocated']",
    );
    let (mut queue, _workers) = (world.queue("#").await, world.start_workers().await);
    let customer = |city, salary| doc! { "_id": 1, "name": "Example", "salary": salary, "address": { "city": city, "street": city } };
    world.customers().insert_one(stamped(customer("Sofia", 1), "Registered", 1)).await.unwrap();
    world.customers().replace_one(doc! { "_id": 1 }, stamped(customer("Graz", 2), "Relocated", 2)).await.unwrap();

    let event = queue.next().await;
    assert_eq!(event["type"], "customers.Relocated");
    assert_eq!(event["data"]["state"], json!({ "_id": 1, "name": "Example", "address": { "city": "Graz" } }));
    assert_eq!(
        event["data"]["changes"],
        json!([{ "op": "replace", "path": "/address/city", "old": "Sofia", "value": "Graz" }])
    );
    assert_eq!(world.trail(2).await[1].get_document("state").unwrap(), &customer("Graz", 2));
}
