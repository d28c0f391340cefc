//! Each write is its own event, and is credited only to the command that made it.

use bson::spec::BinarySubtype;
use bson::{Binary, doc};
use lastevent_tests::{Finished, World, python, stamped};
use serde_json::{Value, json};

fn credits(events: &[Value]) -> Vec<(&str, Option<&str>)> {
    events.iter().map(|event| (event["type"].as_str().unwrap(), event["data"]["actor"].as_str())).collect()
}

#[tokio::test]
async fn a01_each_change_made_while_the_workers_were_down_has_its_own_state() {
    let world = World::new().await;
    let (mut queue, customers, id) = (world.queue("#").await, world.customers(), doc! { "_id": "c-1" });
    world.setup().await;
    customers.insert_one(stamped(doc! { "_id": "c-1", "city": "Sofia" }, "A", 1)).await.unwrap();
    customers.update_one(id.clone(), doc! { "$set": stamped(doc! { "city": "Graz" }, "B", 2) }).await.unwrap();
    customers.update_one(id.clone(), doc! { "$set": stamped(doc! { "city": "Linz" }, "C", 3) }).await.unwrap();
    customers.delete_one(id).await.unwrap();
    let _workers = world.start_workers().await;

    let (events, trail) = (queue.take(4).await, world.trail(4).await);
    let by = Some("u-17");
    assert_eq!(
        credits(&events),
        [("customer.A", by), ("customer.B", by), ("customer.C", by), ("customer.Deleted", None)]
    );
    for ((event, entry), city) in events.iter().zip(&trail).zip(["Sofia", "Graz", "Linz", "Linz"]) {
        assert_eq!(event["data"]["state"], json!({ "_id": "c-1", "city": city }));
        assert_eq!(entry.get_document("state").unwrap(), &doc! { "_id": "c-1", "city": city });
    }
}

#[tokio::test]
async fn a02_a_shell_update_of_many_is_unattributed() {
    let world = World::new().await;
    let (mut queue, _workers) = (world.queue("customer.Unattributed").await, world.start_workers().await);
    world
        .customers()
        .insert_many((0..40).map(|id| stamped(doc! { "_id": id, "tier": 1 }, "Registered", 1)))
        .await
        .unwrap();
    world.customers().update_many(doc! {}, doc! { "$inc": { "tier": 1 } }).await.unwrap();

    for event in queue.take(40).await {
        assert_eq!(event["data"]["changes"], json!([{ "op": "replace", "path": "/tier", "old": 1, "value": 2 }]));
        assert_eq!([&event["data"]["actor"], &event["data"]["commandId"]], [&Value::Null; 2]);
    }
    let trail = world.trail(80).await;
    assert!(
        trail[40..]
            .iter()
            .all(|entry| entry.get_str("type").unwrap() == "Unattributed"
                && entry.get("actor") == Some(&bson::Bson::Null))
    );
}

#[tokio::test]
async fn a10_old_copies_and_edited_types_repeat_no_event_or_actor() {
    let world = World::new().await;
    let (mut queue, _publisher) = (world.queue("#").await, world.start("publish").await);
    let (customers, id) = (world.customers(), doc! { "_id": 1 });
    let old_copy = stamped(doc! { "_id": 1, "city": "Sofia" }, "Registered", 1);
    customers.insert_one(&old_copy).await.unwrap();
    customers.replace_one(id.clone(), stamped(doc! { "city": "Graz" }, "Relocated", 2)).await.unwrap();
    customers.replace_one(id.clone(), old_copy).await.unwrap();
    customers.update_one(id.clone(), doc! { "$set": { "lastEvent.type": "Forged" } }).await.unwrap();
    customers.insert_one(stamped(doc! { "_id": 2 }, "Relocated", 5)).await.unwrap();
    customers.update_one(id, doc! { "$set": { "lastEvent": { "data": "no type" }, "version": 9 } }).await.unwrap();

    let mut events = queue.take(6).await;
    events.sort_by_key(|event| event["subject"].to_string());
    assert_eq!(credits(&events[..2]), [("customer.Registered", Some("u-17")), ("customer.Relocated", Some("u-17"))]);
    assert_eq!(credits(&events[2..]), [("customer.Unattributed", None); 4]);
    assert!(
        events[2..].iter().all(|event| event["data"]["commandId"].is_null() && event["data"]["event"] == json!({}))
    );
}

#[tokio::test]
async fn a10_removing_a_part_of_the_stamp_repeats_no_event() {
    let world = World::new().await;
    let (mut queue, _publisher) = (world.queue("#").await, world.start("publish").await);
    let stamp = doc! { "lastEvent": "Registered", "version": 1, "lastModifiedOn": bson::DateTime::now(), "lastModifiedBy": "u-17" };
    world.customers().insert_one(stamp).await.unwrap();
    for field in ["lastModifiedOn", "version"] {
        world.customers().update_many(doc! {}, doc! { "$unset": { field: 1 } }).await.unwrap();
    }
    assert_eq!(credits(&queue.take(3).await[1..]), [("customer.Unattributed", None); 2]);
}

#[tokio::test]
async fn a_stamp_may_be_a_string_or_a_list_and_have_no_command_id() {
    let world = World::new().await;
    let (mut queue, _publisher) = (world.queue("#").await, world.start("publish").await);
    let set = async |fields| {
        world.customers().update_one(doc! { "_id": 1 }, doc! { "$set": fields }).upsert(true).await.unwrap()
    };
    set(doc! { "lastEvent": "Registered", "version": 1, "lastModifiedBy": "u-17" }).await;
    set(doc! { "version": 2, "visits": 1 }).await;
    set(doc! { "lastEvent": "Flagged" }).await;
    set(doc! { "lastEvent": [{ "type": "Paid", "amount": 5 }, "Thanked"], "version": 3, "visits": 2 }).await;

    let (events, by) = (queue.take(5).await, Some("u-17"));
    let expected = [
        ("customer.Registered", by),
        ("customer.Registered", by),
        ("customer.Flagged", None),
        ("customer.Paid", by),
        ("customer.Thanked", by),
    ];
    assert_eq!(credits(&events), expected);
    assert_eq!((&events[3]["data"]["event"], &events[3]["data"]["changes"]), (&json!({ "amount": 5 }), &json!([])));
    assert_eq!(events[4]["data"]["changes"], json!([{ "op": "replace", "path": "/visits", "old": 1, "value": 2 }]));
}

#[tokio::test]
async fn identical_changes_in_one_transaction_have_their_own_ids() {
    let world = World::new().await;
    let (mut queue, _publisher) = (world.queue("#").await, world.start("publish").await);
    let mut session = world.database.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    for _ in 0..2 {
        world.customers().insert_one(doc! { "_id": 1 }).session(&mut session).await.unwrap();
        world.customers().delete_one(doc! { "_id": 1 }).session(&mut session).await.unwrap();
    }
    session.commit_transaction().await.unwrap();

    let events = queue.take(4).await;
    assert!(events.iter().map(|event| &event["data"]["operation"]).eq(["insert", "delete", "insert", "delete"]));
    assert!(events.is_sorted_by(|earlier, later| earlier["sequence"].as_str() < later["sequence"].as_str()));
}

#[tokio::test]
async fn a11_documents_as_dotnet_writes_them_need_only_config() {
    let world = World::new().await;
    world.configure(
        "trail = 'CustomerHistory'\nlegacy_uuid = 'csharp'\nevent_types = { 2 = 'Relocated' }\n\
         [collection.stamp]\nlast_event = 'LastEvent'\ntype = '_t'\nversion = 'Version'\n\
         last_modified_on = 'LastModifiedOn'\nlast_modified_by = 'LastModifiedBy'",
    );
    let (mut queue, _workers) = (world.queue("#").await, world.start_workers().await);
    let stored_order = [0x33, 0x22, 0x11, 0x00, 0x55, 0x44, 0x77, 0x66, 0x88, 0x99, 0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff];
    let guid = Binary { subtype: BinarySubtype::UuidOld, bytes: stored_order.into() };
    let last_events =
        [doc! { "_t": ["CustomerEvent", "Registered"], "City": "Sofia" }, doc! { "_t": 2, "CommandId": guid.clone() }];
    for (version, last_event) in (1..).zip(last_events) {
        let customer =
            doc! { "Name": "Example", "Version": version, "LastModifiedBy": guid.clone(), "LastEvent": last_event };
        world.customers().replace_one(doc! { "_id": guid.clone() }, customer).upsert(true).await.unwrap();
    }

    let (events, text) = (queue.take(2).await, "00112233-4455-6677-8899-aabbccddeeff");
    assert_eq!(credits(&events), [("customer.Registered", Some(text)), ("customer.Relocated", Some(text))]);
    assert_eq!([&events[1]["subject"], &events[1]["data"]["commandId"]], [text; 2]);
    assert_eq!(events[0]["data"]["event"], json!({ "City": "Sofia" }));
    assert_eq!(events[0]["data"]["state"], json!({ "_id": text, "Name": "Example" }));
    world.caught_up("audit").await;
    let entry = world
        .database
        .collection::<bson::Document>("CustomerHistory")
        .find_one(doc! { "entityId": guid, "version": 2 })
        .await;
    assert_eq!(entry.unwrap().unwrap().get_str("type").unwrap(), "Relocated");
}

#[tokio::test]
async fn the_python_writer_is_credited_for_each_command() {
    let world = World::new().await;
    let (mut queue, _publisher) = (world.queue("#").await, world.start("publish").await);
    let mut writer = python("examples/python/writer.py");
    writer.args([&world.mongo_uri, &world.name]);
    Finished::run(writer).await.success();

    let events = queue.take(3).await;
    assert_eq!(
        credits(&events),
        [
            ("customer.Registered", Some("u-17")),
            ("customer.Relocated", Some("u-17")),
            ("customer.Closed", Some("u-42"))
        ]
    );
    assert_eq!(events[2]["data"]["operation"], "delete");
}
