//! Documents that were there before the workers.

use bson::spec::BinarySubtype;
use bson::{Binary, Bson, RawDocumentBuf};
use lastevent::Operation;
use lastevent::core::raw::OwnedValue;

use super::*;

/// One of each type that MongoDB takes as an `_id`, and the values most likely to be mistaken, in its order.
fn every_kind_of_id() -> Vec<Bson> {
    let binary = Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 255] };
    vec![
        Bson::MinKey,
        Bson::Null,
        f64::NAN.into(),
        (-7).into(),
        Bson::Decimal128("-2.501".parse().unwrap()),
        (-1.5).into(),
        i64::MAX.into(),
        "".into(),
        "$text".into(),
        Bson::Symbol("symbol".into()),
        doc! {}.into(),
        doc! { "tenant": 1, "key": [1, 2] }.into(),
        binary.into(),
        bson::Uuid::new().into(),
        bson::oid::ObjectId::new().into(),
        false.into(),
        bson::DateTime::MAX.into(),
        bson::Timestamp { time: 0, increment: 0 }.into(),
        bson::Timestamp { time: 1, increment: 1 }.into(),
        Bson::JavaScriptCode("f()".into()),
        Bson::MaxKey,
    ]
}

async fn assert_trail_ends_as_the_collection_is(world: &World<'_>, trail: &[Entry]) {
    let mut last = std::collections::HashMap::new();
    for Entry { event, .. } in trail {
        let earlier = last.insert(event.entity_id.clone(), event);
        assert!(earlier.is_none_or(|earlier| earlier.sequence < event.sequence), "out of order: {event:?}");
    }
    last.retain(|_, event| event.operation != Operation::Delete);
    let live = world.database.collection::<RawDocumentBuf>("customers");
    let live: Vec<_> = live.find(doc! {}).await.unwrap().try_collect().await.unwrap();
    for document in &live {
        let id = OwnedValue::from(lastevent::core::raw::Value::from(document).get("_id").unwrap());
        assert_eq!(last.get(&id).and_then(|event| event.state.as_deref()), Some(document));
    }
    assert_eq!(last.len(), live.len());
}

#[tokio::test]
async fn b15_a_busy_collection_is_baselined_through_a_kill() {
    const OLD: i32 = 7000;
    let world = World::new().await;
    let customers = world.customers();
    let ids = every_kind_of_id().into_iter().chain((0..OLD).map(Bson::from));
    customers.insert_many(ids.map(|id| doc! { "_id": id, "n": 0 })).await.unwrap();
    world.setup().await;
    accept_entries(&world, doc! { "$or": [{ "operation": { "$ne": "baseline" } }, { "_id": { "$lte": 3000 } }] }).await;

    let is_done = std::cell::Cell::new(false);
    let load = async {
        for round in (0..).take_while(|_| !is_done.get()) {
            let id = rand::random_range(0..OLD);
            customers.update_one(doc! { "_id": id }, doc! { "$inc": { "n": 1 } }).await.unwrap();
            if round % 10 == 0 {
                customers.delete_one(doc! { "_id": id / 2 }).await.unwrap();
                customers.insert_one(doc! { "_id": format!("new-{round}") }).await.unwrap();
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let adopt = async {
        let auditor = world.start("audit").await;
        assert!(stalled_by(&world, "audit/customers", "validator").await.baseline.is_some());
        auditor.kill();
        accept_entries(&world, doc! {}).await;
        auditor.restart().unwrap();
        world.caught_up("audit").await;
        is_done.set(true);
        auditor
    };
    let ((), _auditor) = tokio::join!(load, adopt);

    let trail = sound_trail(&world).await;
    assert_trail_ends_as_the_collection_is(&world, &trail).await;
    let baselined = trail.iter().filter(|entry| entry.event.operation == Operation::Baseline);
    let baselined: Vec<_> = baselined.map(|entry| &entry.event.entity_id).collect();
    assert_eq!(baselined.len(), HashSet::<_>::from_iter(&baselined).len(), "no entity is baselined twice");
}

#[tokio::test]
async fn every_kind_of_id_is_followed() {
    let world = World::new().await;
    let (customers, ids, mut queue) = (world.customers(), every_kind_of_id(), world.queue("#").await);
    let _workers = world.start_workers().await;
    customers.insert_many(ids.iter().map(|id| doc! { "_id": id })).await.unwrap();
    customers.update_many(doc! {}, doc! { "$set": { "n": 1 } }).await.unwrap();
    queue.take(2 * ids.len()).await;
    let trail = sound_trail(&world).await;
    assert_eq!(trail.len(), 2 * ids.len());
    assert_trail_ends_as_the_collection_is(&world, &trail).await;
}

/// Each id gets a collection of all the ids, whose checkpoint says that a page ended there.
#[tokio::test]
async fn a_page_of_a_baseline_can_end_at_every_kind_of_id() {
    let world = World::new().await;
    let (ids, mut queue) = (every_kind_of_id(), world.queue("#").await);
    let section = |index| format!("[[collection]]\nname = 'c{index}'\npublish_fields = []\naudit = false\n");
    world.configure_collections(&String::from_iter((0..ids.len()).map(section)));
    for index in 0..ids.len() {
        let documents = ids.iter().map(|id| doc! { "_id": id });
        world.database.collection(&format!("c{index}")).insert_many(documents).await.unwrap();
    }
    world.setup().await;
    let checkpoints = world.database.collection::<Document>("lastevent_checkpoints");
    for (index, id) in ids.iter().enumerate() {
        let after = Binary { subtype: BinarySubtype::Generic, bytes: doc! { "_id": id }.to_vec().unwrap() };
        let baseline = doc! { "done": 0, "total": 0, "followsGap": false, "after": after };
        let resume = doc! { "$set": { "progress.baseline": baseline } };
        checkpoints.update_one(doc! { "_id": format!("publish/c{index}") }, resume).await.unwrap();
    }

    let _publisher = world.start("publish").await;
    world.caught_up("publish").await;
    world.database.collection("c0").insert_one(doc! { "_id": "last" }).await.unwrap();
    let mut counts = vec![0; ids.len()];
    while let Some(name) = queue.next().await["type"].as_str().unwrap().strip_suffix(".Baseline") {
        counts[name[1..].parse::<usize>().unwrap()] += 1;
    }
    assert_eq!(counts, Vec::from_iter((0..ids.len()).rev()));
}

#[tokio::test]
async fn the_publisher_baselines_on_request() {
    let world = World::new().await;
    world.configure("partitions = 2");
    let mut queue = world.queue("#").await;
    register(&world.customers(), 0..50).await;
    assert!(world.run(&["baseline", "customers"]).await.failure().contains("does not follow customers"));
    let _publisher = world.start("publish").await;
    world.run(&["baseline", "customers"]).await.success();

    let baselines = queue.take(50).await;
    assert!(baselines.iter().all(|event| event["type"] == "customer.Baseline" && event["data"]["state"]["n"] == 1));
    change(&world.customers(), doc! {}, 2).await;
    assert_versions(&[baselines, queue.take(50).await].concat(), 50, 2);
}
