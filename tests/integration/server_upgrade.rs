//! A change has the same event id whichever MongoDB version reads it from the oplog.

use bson::{Document, doc};
use lastevent_stack::Mongo;
use lastevent_tests::{World, shared_rabbit, stamped};
use serde_json::Value;

const EVENTS_PER_ROUND: usize = 7;

/// Changes that share a cluster time, an entity or a command, which only their order tells apart.
async fn write_round(world: &World<'_>, round: &str) {
    let (customers, by_id) = (world.customers(), doc! { "_id": round });
    let registered = [round.to_owned(), format!("{round}-b")].map(|id| stamped(doc! { "_id": id }, "Registered", 1));
    customers.insert_many(registered).await.unwrap();
    let mut session = world.database.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    for version in [2, 3] {
        let counted = doc! { "$set": stamped(doc! { "count": version }, "Counted", version) };
        customers.update_one(by_id.clone(), counted).session(&mut session).await.unwrap();
    }
    session.commit_transaction().await.unwrap();
    let two_events = doc! { "version": 4, "lastEvent": [{ "type": "Checked" }, { "type": "Approved" }] };
    customers.replace_one(by_id.clone(), two_events).await.unwrap();
    customers.delete_one(by_id).await.unwrap();
}

#[tokio::test]
#[ignore = "needs three MongoDB versions: run `make test-matrix`"]
async fn event_ids_survive_a_server_upgrade() {
    let mongo = Mongo::builder().version("7.0.34").start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    world.setup().await;
    let checkpoints = world.database.collection::<Document>("lastevent_checkpoints");
    let publisher = doc! { "worker": "publish" };
    let beginning = checkpoints.find_one(publisher.clone()).await.unwrap().unwrap();
    let mut queue = world.queue("#").await;

    // Each version publishes the whole oplog again, with one more round of its own.
    let mut published: Vec<Value> = Vec::new();
    for (version, features) in [("7.0.34", "7.0"), ("8.0.23", "8.0"), ("8.3.7", "8.3")] {
        if !published.is_empty() {
            mongo.upgrade(version).await.unwrap();
        }
        let admin = mongo.client().await.unwrap().database("admin");
        assert_eq!(admin.run_command(doc! { "buildInfo": 1 }).await.unwrap().get_str("version").unwrap(), version);
        admin.run_command(doc! { "setFeatureCompatibilityVersion": features, "confirm": true }).await.unwrap();
        write_round(&world, version).await;
        checkpoints.replace_one(publisher.clone(), &beginning).await.unwrap();

        let running = world.start("publish").await;
        let mut events = queue.take(published.len() + EVENTS_PER_ROUND).await;
        assert!(running.terminate().await.unwrap().success());
        events.sort_by_key(|event| event["id"].to_string());
        assert_eq!(published.iter().find(|earlier| !events.contains(earlier)), None, "on {version}");
        published = events;
    }

    let _auditor = world.start("audit").await;
    let trail = world.trail(published.len()).await;
    let mut ids: Vec<_> = trail.iter().map(|entry| entry.get_str("eventId").unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, published.iter().map(|event| event["id"].as_str().unwrap()).collect::<Vec<_>>());
}
