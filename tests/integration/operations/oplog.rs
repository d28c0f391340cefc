//! An oplog that rolls over.

use lastevent::core::{ClusterTime, Gap};
use lastevent::stream::Checkpoints;
use lastevent_stack::Mongo;
use lastevent_tests::shared_rabbit;

use super::*;

const HOLD_OLD_ENTRIES: &str = "hangOplogCapMaintainerThread";

/// An oplog of 1 MB, which loses nothing until [`cut_oplog_past`].
async fn tiny_oplog() -> Mongo {
    let hold = format!("--setParameter=failpoint.{HOLD_OLD_ENTRIES}={{mode:'alwaysOn'}}");
    Mongo::builder().arg("--oplogSize=1").arg("--syncdelay=1").arg(hold).start().await.unwrap()
}

async fn write_noise(world: &World<'_>, kilobytes: usize) {
    for _ in 0..kilobytes / 50 {
        world.database.collection("noise").insert_one(doc! { "text": "x".repeat(50_000) }).await.unwrap();
    }
}

async fn now(world: &World<'_>) -> ClusterTime {
    lastevent::mongo::cluster_time(&world.database).await.unwrap()
}

async fn cut_oplog_past(world: &World<'_>, time: ClusterTime) {
    let client = world.database.client();
    client.database("admin").run_command(doc! { "configureFailPoint": HOLD_OLD_ENTRIES, "mode": "off" }).await.unwrap();
    eventually("the oplog to roll over", async || {
        world.database.collection("noise").insert_one(doc! { "text": "x".repeat(500) }).await.unwrap();
        let oldest = client.database("local").collection::<Document>("oplog.rs").find_one(doc! {}).await.ok()??;
        (ClusterTime::from(oldest.get_timestamp("ts").unwrap()) > time).then_some(())
    })
    .await;
}

#[tokio::test]
async fn b02_an_idle_stream_resumes_after_the_oplog_has_rolled_over() {
    let mongo = tiny_oplog().await;
    let world = World::on(&mongo, shared_rabbit().await).await;
    let mut queue = world.queue("#").await;
    let workers = world.start_workers().await;
    register(&world.customers(), 0..1).await;
    let written = now(&world).await;

    write_noise(&world, 3000).await;
    tokio::join!(world.caught_up("publish"), world.caught_up("audit"));
    terminate(workers).await;
    cut_oplog_past(&world, written).await;
    let _workers = world.start_workers().await;
    change(&world.customers(), doc! {}, 2).await;

    assert_eq!(message_summary(&queue.take(2).await), ["Registered 0", "Changed 0"]);
    assert_eq!(summary(&sound_trail(&world).await), ["Registered 0", "Changed 0"]);
}

#[tokio::test]
async fn b03_lost_history_is_warned_of_then_stops_the_stream_until_resync() {
    let mongo = tiny_oplog().await;
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (customers, mut queue) = (world.customers(), world.queue("#").await);
    let workers = world.start_workers().await;
    register(&customers, 0..3).await;
    tokio::join!(queue.take(3), world.trail(3));
    terminate(workers).await;

    change(&customers, doc! { "_id": 0 }, 2).await;
    customers.delete_one(doc! { "_id": 1 }).await.unwrap();
    let missed = now(&world).await;
    write_noise(&world, 3000).await;
    let warns_of = async |text: &str| {
        let (code, status) = report(&world, "status").await;
        (code == 1 && status["warnings"].to_string().contains(text)).then_some(())
    };
    eventually("a warning while the history is still there", async || warns_of("of oplog headroom left").await).await;
    cut_oplog_past(&world, missed).await;
    assert!(warns_of("audit/customers has lost history").await.is_some());

    let workers = world.start_workers().await;
    for (worker, name) in workers.iter().zip(["publish/customers", "audit/customers"]) {
        worker.reports("lastevent resync").await;
        assert_eq!(stalled_by(&world, name, "oplog no longer reaches").await.worker, name.split('/').next().unwrap());
        stream_when(&world, name, "stopped", |stream| stream.stopped == Some(Gap::HistoryLost)).await;
    }
    world.run(&["resync", "customers"]).await.success();

    let events = message_summary(&queue.take(3).await);
    assert_eq!(events[0], "Gap historyLost");
    assert_eq!(sorted(events[1..].to_vec()), ["Baseline 0", "Baseline 2"]);
    let trail = sound_trail(&world).await;
    assert_eq!(summary(&trail[3..]), ["Gap historyLost", "Baseline 0", "Baseline 2", "Gone 1"]);
    assert_eq!(trail[4].event.version, Some(2));
}

#[tokio::test]
async fn a_checkpoint_from_before_a_new_oplog_is_a_gap() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    let mut queue = world.queue("#").await;
    world.setup().await;
    // As when data files are restored into a new replica set.
    let long_ago = doc! { "$set": { "progress.position.time": bson::Timestamp { time: 1_000_000, increment: 1 } } };
    world.database.collection::<Document>(Checkpoints::COLLECTION).update_many(doc! {}, long_ago).await.unwrap();

    let _workers = world.start_workers().await;
    both_stopped(&world).await;
    assert_eq!(message_summary(&[queue.next().await]), ["Gap historyLost"]);
    assert_eq!(world.trail(1).await[0].get_str("operation").unwrap(), "gap");
}

#[tokio::test]
async fn a_scan_that_outlasts_the_watchdog_still_ends() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (mut queue, admin) = (world.queue("#").await, world.database.client().database("admin"));
    let publisher = world.start("publish").await;
    world.caught_up("publish").await;

    let scan_ms = lastevent::mongo::PATIENCE.as_millis() as i64 + 2000;
    let slow = doc! { "failCommands": ["getMore", "aggregate"], "namespace": format!("{}.customers", world.name), "blockConnection": true, "blockTimeMS": scan_ms };
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": slow }).await.unwrap();
    publisher.reports("no answer for 20 s").await;
    register(&world.customers(), 0..1).await;
    assert_eq!(message_summary(&[queue.next().await]), ["Registered 0"]);
}
