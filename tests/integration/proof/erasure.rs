//! `lastevent erase`.

use lastevent_stack::Mongo;
use lastevent_tests::{eventually, shared_rabbit};
use serde_json::json;

use super::*;

async fn erase(world: &World<'_>, id: &str, options: &[&str]) -> Finished {
    world.run(&[&["erase", "customers", id, "--actor", "u-3", "--json"], options].concat()).await
}

#[tokio::test]
async fn c7_erasing_while_workers_lag_and_erasing_twice() {
    let world = World::new().await;
    world.configure(&keygen(&world).await);
    world.setup().await;
    // Only erasures have a queue, so all else is parked.
    let mut queue = world.queue("customer.Erased").await;
    write(&world, "c-1", 1, "Erasable Ltd").await;
    write(&world, "c-2", 1, "Staying Ltd").await;
    audit(&world, 2).await;
    let head = save_head(&world, "head.json").await;
    write(&world, "c-1", 2, "Erasable GmbH").await;
    delete(&world, "c-1").await;
    let receipt = doc! { "collection": "customers", "entityId": "c-1", "result": { "Err": "Erasable Ltd is closed" } };
    world.database.collection(lastevent::store::receipt::COLLECTION).insert_one(receipt).await.unwrap();

    let refusal = erase(&world, "c-1", &["--reason", "Too early", "--timeout", "0"]).await.failure();
    assert!(refusal.contains("nothing was erased: audit/customers, publish/customers did not catch up"), "{refusal}");
    let (first, _workers) = tokio::join!(erase(&world, "c-1", &["--reason", "Request 1"]), world.start_workers());
    let first = first.json();
    assert_eq!(
        ["position", "entries", "parkedEvents", "receipts", "streamsTold"].map(|key| &first[key]),
        [5, 3, 3, 1, 1]
    );
    let second = world.run(&["erase", "customers", "c-1", "--reason", "Request 2", "--actor", "u-4"]).await.success();
    assert!(second.contains("entry 6 (signed)") && second.contains("backups"), "{second}");

    let told = queue.take(2).await;
    assert_eq!(
        [&told[0]["subject"], &told[0]["data"]["operation"], &told[1]["data"]["actor"]],
        ["c-1", "erasure", "u-4"]
    );
    write(&world, "c-2", 2, "Staying GmbH").await;
    assert_eq!(world.trail(7).await[4].get_str("eventId").unwrap(), told[0]["id"]);
    assert_eq!(holders(&world, "Erasable").await, [""; 0]);
    assert_eq!(holders(&world, "Staying Ltd").await, ["customers_audit", "lastevent_parked"]);

    let report = verify_green(&world, &["--head", &head, "--live"]).await;
    let listed = report["erasures"].as_array().unwrap().iter();
    let listed =
        listed.map(|erasure| json!([erasure["entityId"], erasure["actor"], erasure["reason"], erasure["signature"]]));
    assert_eq!(
        json!(listed.collect::<Vec<_>>()),
        json!([["c-1", "u-3", "Request 1", "valid"], ["c-1", "u-4", "Request 2", "valid"]])
    );
    let offline = verify_offline(&world, &export(&world).await, &["--public-key", "public-key.pem"]).await;
    assert_eq!((&offline["ok"], &offline["erasures"]), (&json!(true), &report["erasures"]));

    entries(&world).update_one(doc! { "_id": 5 }, strip_values()).await.unwrap();
    assert_eq!(first_finding(&verify(&world, &[]).await), ("stripped", 5), "an erasure is never erased");
}

#[tokio::test]
async fn erasure_is_refused_unless_it_is_safe_or_forced() {
    let world = World::new().await;
    world.configure("publish = false");
    world.setup().await;
    write(&world, 7, 1, "Erasable Ltd").await;
    write(&world, 7_i64, 2, "Anonymous").await;
    audit(&world, 2).await;
    world.run(&["forget", "audit", "customers"]).await.success();
    let keys = keygen(&world).await;
    let public_only: String =
        keys.lines().filter(|line| !line.starts_with("signing_key")).flat_map(|line| [line, "\n"]).collect();
    for (config, id, reason, refusal) in [
        ("", "7", "Request 1", "still exists"),
        ("", "8", "Request 1", "no entity with this id"),
        ("", "7", " ", "the reason is blank"),
        ("erasable = false", "7", "Request 1", "erasable = false"),
        (&public_only, "7", "Request 1", "no signing key"),
    ] {
        world.configure(config);
        let error = erase(&world, id, &["--reason", reason]).await.failure();
        assert!(error.contains(refusal), "{error}");
    }
    assert_eq!(world.trail(2).await.len(), 2);

    world.configure("");
    let erased = erase(&world, "7", &["--reason", "Request 1", "--force"]).await.json();
    assert_eq!((&erased["entries"], &erased["stillExists"]), (&json!(2), &json!(true)));
    assert_eq!(holders(&world, "Erasable").await, [""; 0]);
    assert_eq!(verify_green(&world, &["--live"]).await["live"]["unknown"], 1);
    let with_key = verify(&world, &["--public-key", &path(&world, "public-key.pem")]).await;
    assert_eq!(first_finding(&with_key), ("unsigned", 3));
}

#[tokio::test]
async fn a_stream_that_a_gap_stopped_does_not_hold_up_an_erasure() {
    let world = World::new().await;
    world.configure("publish = false");
    let _worker = world.start("audit").await;
    write(&world, "c-1", 1, "Erasable Ltd").await;
    world.customers().drop().await.unwrap();
    world.trail(2).await;
    erase(&world, "c-1", &["--reason", "Request 1"]).await.success();
    world.run(&["resync"]).await.success();
    write(&world, "c-2", 1, "Staying Ltd").await;
    eventually("the new entry", async || entries(&world).find_one(doc! { "entityId": "c-2" }).await.unwrap()).await;
    assert_eq!(entries(&world).count_documents(doc! { "operation": "gap" }).await.unwrap(), 1);
    assert_eq!(holders(&world, "Erasable").await, [""; 0]);
    verify_green(&world, &[]).await;
}

#[tokio::test]
async fn an_interrupted_erasure_is_not_tampering_and_finishes_when_run_again() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    world.configure("publish = false");
    world.setup().await;
    write(&world, "c-1", 1, &"Erasable".repeat(LARGE_BYTES / 8)).await;
    write(&world, "c-2", 1, "Staying Ltd").await;
    audit(&world, 2).await;
    world.run(&["forget", "audit", "customers"]).await.success();
    delete(&world, "c-1").await;
    assert_eq!(holders(&world, "Erasable").await, ["customers_audit_overflow"]);

    // Each run gets one write further than the one before.
    let (arguments, mut writes) = (["erase", "customers", "c-1", "--reason", "Request 1"], 1);
    while run_interrupted(&world, writes, &arguments).await.code != Some(0) {
        let report = verify(&world, &[]).await;
        assert_eq!(
            (first_finding(&report).0, &report["firstBadPosition"]),
            ("unfinishedErasure", &Value::Null),
            "{report:#}"
        );
        writes += 1;
    }
    assert!(writes > 4);
    assert_eq!(holders(&world, "Erasable").await, [""; 0]);
    assert_eq!(verify_green(&world, &[]).await["erasures"].as_array().unwrap().len(), writes as usize);
}
