//! `lastevent prune`.

use lastevent::stream::{Batch, Handler, Start, Worker};
use lastevent::{Operation, Time};
use lastevent_stack::Mongo;
use lastevent_tests::{eventually, shared_rabbit};
use serde_json::json;
use tokio::sync::mpsc;

use super::*;

async fn positions(world: &World<'_>) -> Vec<i64> {
    world.trail(0).await.iter().map(|entry| entry.get_i64("_id").unwrap()).collect()
}

/// A time after every entry so far, and before any later one.
async fn pause(world: &World<'_>) -> String {
    let last = trail(world).last().await.unwrap().unwrap().event.recorded_on;
    eventually("the clock to move", async || Some(Time::now()).filter(|now| now.0 > last)).await.to_string()
}

async fn prune(world: &World<'_>, before: &str, options: &[&str]) -> Finished {
    world.run(&[&["prune", "customers", "--before", before, "--json"], options].concat()).await
}

#[tokio::test]
async fn pruning_keeps_last_states_and_erasures_and_the_proof() {
    let world = World::new().await;
    let keys = keygen(&world).await;
    world.configure(&format!("publish = false\n{keys}"));
    let worker = world.start("audit").await;
    for (id, version) in [("idle", 1), ("idle", 2), ("busy", 1), ("gone", 1), ("busy", 2)] {
        write(&world, id, version, &format!("{id} {version}")).await;
    }
    delete(&world, "gone").await;
    world.run(&["erase", "customers", "gone", "--reason", "Request 1"]).await.success();
    let old_head = save_head(&world, "old.json").await;
    write(&world, "busy", 3, "busy 3").await;
    world.trail(8).await;
    let before = pause(&world).await;
    write(&world, "busy", 4, "busy 4").await;
    world.trail(9).await;
    let head = save_head(&world, "head.json").await;
    world.caught_up("audit").await;

    assert!(prune(&world, "2999-01-01T00:00:00Z", &[]).await.failure().contains("in the future"));
    assert_eq!(prune(&world, &before, &["--dry-run"]).await.json()["removed"], 5);
    assert_eq!(positions(&world).await.len(), 9);
    let pruned = prune(&world, &before, &[]).await.json();
    assert_eq!(pruned, json!({ "cut": 8, "removed": 5, "kept": 3, "anchor": 10, "heldBackBy": [] }));
    assert_eq!(prune(&world, &before, &[]).await.json()["anchor"], Value::Null);
    write(&world, "new", 1, "new 1").await;
    world.trail(6).await;
    assert_eq!(positions(&world).await, [2, 7, 8, 9, 10, 11]);
    let report = verify_green(&world, &["--head", &head, "--live"]).await;
    assert_eq!(
        (&report["pruned"]["signature"], &report["erasures"][0]["reason"]),
        (&json!("valid"), &json!("Request 1"))
    );
    assert_eq!(verify_offline(&world, &export(&world).await, &[]).await["ok"], true);
    assert_eq!(first_finding(&verify(&world, &["--head", &old_head]).await), ("unusableHead", 0));
    worker.terminate().await.unwrap();

    let original = stored_entries(&world).await;
    for (removed, first_bad) in [(2, 2), (7, 7), (8, 8), (9, 9), (10, 1)] {
        entries(&world).delete_one(doc! { "_id": removed }).await.unwrap();
        assert_eq!(first_finding(&verify(&world, &[]).await), ("missing", first_bad));
        put_back(&world, &original).await;
    }
    reseal(&world, &original[0], None).await;
    assert_eq!(first_finding(&verify(&world, &[]).await), ("rewritten", 2));
    let later = pause(&world).await;
    assert!(prune(&world, &later, &[]).await.failure().contains("nothing was pruned"));
    put_back(&world, &original).await;

    // Someone without the signing key can prune, but not unnoticed.
    world.configure("publish = false");
    assert_eq!(prune(&world, &later, &[]).await.json()["removed"], 2);
    assert_eq!(positions(&world).await, [2, 7, 9, 11, 12]);
    verify_green(&world, &["--live"]).await;
    world.configure(&format!("publish = false\n{keys}"));
    assert_eq!(first_finding(&verify(&world, &[]).await), ("unsigned", 12));
}

struct Forward(mpsc::UnboundedSender<(Operation, Option<i64>)>);

impl Handler for Forward {
    async fn handle(&mut self, batch: Batch<'_>) -> lastevent::Result<()> {
        batch.events.iter().for_each(|event| _ = self.0.send((event.operation, event.version)));
        Ok(())
    }
}

#[tokio::test]
async fn pruning_stops_at_a_stream_that_reads_the_trail() {
    let world = World::new().await;
    let _worker = world.start("audit").await;
    for version in 1..=4 {
        write(&world, "c-1", version, "Example Ltd").await;
    }
    world.trail(4).await;
    let collection = world.config().collection("customers").unwrap().clone();
    let reader = Worker::new(&world.database, "reader").follow(collection, Start::Trail { after: 2 }, 1);
    reader.prepare().await.unwrap();
    world.caught_up("audit").await;
    let pruned = prune(&world, &pause(&world).await, &[]).await.json();
    assert_eq!((&pruned["cut"], &pruned["heldBackBy"]), (&json!(2), &json!(["reader/customers"])));

    write(&world, "c-1", 5, "Example Ltd").await;
    let (sender, mut handled) = mpsc::unbounded_channel();
    let expect = async {
        for version in 3..=5 {
            let event = eventually("an event", async || handled.try_recv().ok()).await;
            assert_eq!(event, (Operation::Update, Some(version)), "the anchor reaches no handler");
        }
    };
    reader.run(move |_| std::future::ready(Ok(Forward(sender.clone()))), expect).await.unwrap();
}

#[tokio::test]
async fn an_interrupted_prune_is_not_tampering_and_finishes_when_run_again() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    world.setup().await;
    write(&world, "c-1", 1, &"Outdated".repeat(LARGE_BYTES / 8)).await;
    write(&world, "c-1", 2, "Example Ltd").await;
    write(&world, "c-1", 3, "Example GmbH").await;
    audit(&world, 3).await;
    let left_by_failed_append = doc! { "_id": "0.0", "entityId": "c-1", "position": 3_i64, "data": "Outdated" };
    trail(&world).overflow().clone_with_type().insert_one(left_by_failed_append).await.unwrap();
    let before = pause(&world).await;
    let arguments = ["prune", "customers", "--before", &before];

    // The first run stores only the anchor, and the second removes only the overflow.
    for _ in 0..2 {
        run_interrupted(&world, 1, &arguments).await.failure();
        let report = verify(&world, &[]).await;
        assert_eq!((first_finding(&report), &report["firstBadPosition"]), (("unfinishedPrune", 1), &Value::Null));
    }
    assert!(world.run(&arguments).await.success().contains("Entries removed: 2"));
    assert_eq!(positions(&world).await, [3, 4]);
    assert_eq!(holders(&world, "Outdated").await, [""; 0]);
    verify_green(&world, &["--live"]).await;
}
