//! Documents at MongoDB's limits.

use bson::{RawBson, RawDocumentBuf, rawdoc};
use lastevent::mongo;
use lastevent_stack::Mongo;
use lastevent_tests::shared_rabbit;

use super::*;

const MAX_DOCUMENT_BYTES: usize = 16 << 20;

/// A server of its own, since every change stream on it has to read past these writes.
async fn own_server() -> Mongo {
    Mongo::start().await.unwrap()
}

fn is_state(entry: &Entry, expected: &Document) -> bool {
    entry.event.state.as_deref() == Some(&RawDocumentBuf::try_from(expected).unwrap())
}

#[tokio::test]
async fn b08_a_split_event_survives_a_kill_between_its_fragments() {
    let mongo = own_server().await;
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (customers, mut queue) = (world.customers(), world.queue("#").await);
    let text = "x".repeat(9 << 20);
    customers.insert_many([doc! { "_id": 0, "text": &text }, doc! { "_id": 1 }]).await.unwrap();
    world.configure("baseline = false");
    world.setup().await;
    change(&customers, doc! { "_id": 0 }, 2).await;
    change(&customers, doc! { "_id": 1 }, 2).await;

    // A reply holds one fragment of this size, so the second takes a getMore.
    let admin = world.database.client().database("admin");
    let stall = doc! { "failCommands": ["getMore"], "blockConnection": true, "blockTimeMS": 15_000 };
    let set = admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": stall });
    let entered = set.await.unwrap().get_i32("count").unwrap();
    let workers = world.start_workers().await;
    let wait = doc! { "waitForFailPoint": "failCommand", "timesEntered": entered + 2, "maxTimeMS": 100_000 };
    admin.run_command(wait).await.unwrap();
    workers.iter().for_each(|worker| worker.kill());
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await.unwrap();
    assert_eq!(world.trail(0).await.len(), 0);

    let _workers = world.start_workers().await;
    let trail = sound_trail(&world).await;
    assert_eq!(summary(&trail), ["Changed 0", "Changed 1"]);
    assert!(is_state(&trail[0], &doc! { "_id": 0, "text": &text, "n": 2_i64 }));
    let mut events = queue.take(2).await;
    events.sort_by_key(|event| event["sequence"].to_string());
    assert_eq!(message_summary(&events), ["Changed 0", "Changed 1"]);
    assert!(events[0]["data"]["state"]["text"] == *text);
}

#[tokio::test]
async fn b14_the_largest_document_is_whole_in_the_trail_and_marked_on_the_bus() {
    let mongo = own_server().await;
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (customers, mut queue) = (world.customers(), world.queue("#").await);
    let _workers = world.start_workers().await;
    let overhead = doc! { "_id": 0, "text": "" }.to_vec().unwrap().len();
    let largest = |letter: &str| doc! { "_id": 0, "text": letter.repeat(MAX_DOCUMENT_BYTES - overhead) };
    let versions = [largest("a"), largest("b"), doc! { "_id": 0 }];
    customers.insert_one(&versions[0]).await.unwrap();
    customers.update_one(doc! {}, doc! { "$set": &versions[1] }).await.unwrap();
    customers.replace_one(doc! {}, &versions[2]).await.unwrap();
    customers.delete_one(doc! {}).await.unwrap();

    let trail = sound_trail(&world).await;
    assert_eq!(trail.len(), 4);
    assert!(trail.iter().zip(&versions).all(|(entry, version)| is_state(entry, version)));
    let events = queue.take(4).await;
    let marks =
        events.iter().map(|event| (event["data"]["operation"].as_str().unwrap(), event["data"].get("state").is_some()));
    assert_eq!(Vec::from_iter(marks), [("insert", false), ("update", false), ("update", false), ("delete", true)]);
    assert_eq!(events[0]["data"]["omitted"], Value::from(vec!["changes", "state"]));
}

#[tokio::test]
async fn an_update_whose_description_alone_passes_16_mb_is_recorded() {
    const ITEMS: usize = 20_000;
    let world = World::new().await;
    world.configure(ORDERS);
    let (customers, mut queue) = (world.customers(), world.queue("customer.#").await);
    let _workers = world.start_workers().await;
    // The description repeats the key for every item.
    let key = "k".repeat(1000);
    customers.insert_one(doc! { "_id": 0, &key: vec![doc! { "n": 0 }; ITEMS] }).await.unwrap();
    customers.update_one(doc! {}, doc! { "$set": { format!("{key}.$[].n"): 1 } }).await.unwrap();
    change(&customers, doc! {}, 2).await;

    let trail = sound_trail(&world).await;
    assert_eq!(summary(&trail), ["Unattributed 0", "Unattributed 0", "Changed 0"]);
    assert!(is_state(&trail[1], &doc! { "_id": 0, &key: vec![doc! { "n": 1 }; ITEMS] }));
    assert_eq!(message_summary(&queue.take(3).await), summary(&trail));
}

#[tokio::test]
async fn the_deepest_document_is_whole_in_the_trail_and_on_the_bus() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    let _workers = world.start_workers().await;
    // Raw throughout, because serde would overflow a test's stack.
    let nest = |depth, leaf: i32| (0..depth).fold(RawBson::from(leaf), |inner, _| rawdoc! { "a": inner }.into());
    let nested = |depth, leaf| rawdoc! { "_id": 0, "a": nest(depth, leaf) };
    // MongoDB documents 100 levels, and stores more.
    let mut depth = 190;
    while mongo::insert_in_order(&world.database, "customers", &[nested(depth, 1)]).await.is_err() {
        depth -= 1;
    }
    assert!((100..190).contains(&depth), "{depth}");
    let replace = rawdoc! { "update": "customers", "updates": [{ "q": {}, "u": nested(depth, 2) }] };
    mongo::run(&world.database, replace).await.unwrap();
    world.trail(2).await;
    world.run(&["baseline", "customers", "--worker=audit"]).await.success();
    world.trail(3).await;

    let trail = sound_trail(&world).await;
    assert!(
        trail.iter().zip([1, 2, 2]).all(|(entry, leaf)| entry.event.state.as_deref() == Some(&nested(depth, leaf)))
    );
    let (update, path) = (&queue.take(2).await[1]["data"], "/a".repeat(depth + 1));
    assert_eq!(
        (update["state"].pointer(&path), &update["changes"][0]["path"]),
        (Some(&2.into()), &path.clone().into())
    );
}

#[tokio::test]
async fn many_events_on_a_large_entity_are_not_all_in_memory_at_once() {
    const EVENTS: usize = 300;
    let mongo = own_server().await;
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (mut queue, workers) = (world.queue("customer.Last").await, world.start_workers().await);
    let events = [vec!["Earlier"; EVENTS - 1], vec!["Last"]].concat();
    let entity =
        doc! { "_id": 0, "bytes": bson::Binary { subtype: 0.into(), bytes: vec![0; 1 << 20] }, "lastEvent": events };
    world.customers().insert_one(entity).await.unwrap();

    assert_eq!(message_summary(&[queue.next().await]), ["Last 0"]);
    world.caught_up("audit").await;
    let trail = world.database.collection::<Document>("customers_audit");
    for (operation, count) in [("insert", 1), ("update", EVENTS - 1)] {
        assert_eq!(trail.count_documents(doc! { "operation": operation }).await.unwrap() as usize, count);
    }
    for worker in workers {
        assert!(worker.peak_memory_mb().unwrap() < EVENTS as f64);
    }
}
