//! A worker that is stopped, killed or cut off misses nothing and doubles no entry.

use bson::doc;
use lastevent_stack::Mongo;
use lastevent_tests::{World, eventually, shared_rabbit, stamped};

async fn register(world: &World<'_>, ids: std::ops::Range<i32>) {
    for id in ids {
        world.customers().insert_one(stamped(doc! { "_id": id }, "Registered", 1)).await.unwrap();
    }
}

async fn assert_trail_is(world: &World<'_>, count: i32) {
    world.caught_up("audit").await;
    let ids: Vec<_> = world.trail(0).await.iter().map(|entry| entry.get_i32("entityId").unwrap()).collect();
    assert_eq!(ids, (0..count).collect::<Vec<_>>());
}

#[tokio::test]
async fn b01_a_kill_before_the_first_write_misses_nothing() {
    let world = World::new().await;
    let (mut queue, workers) = (world.queue("#").await, world.start_workers().await);
    workers.iter().for_each(|worker| worker.kill());
    register(&world, 0..10).await;
    let _workers = world.start_workers().await;
    assert_eq!(queue.take(10).await.len(), 10);
    assert_trail_is(&world, 10).await;
}

#[tokio::test]
async fn b05_a_failed_get_more_and_a_failed_resume_skip_nothing() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (mut queue, workers) = (world.queue("#").await, world.start_workers().await);
    register(&world, 0..5).await;
    world.caught_up("publish").await;
    world.trail(5).await;

    let admin = world.database.client().database("admin");
    let both = doc! { "failCommands": ["getMore", "aggregate"], "closeConnection": true, "appName": "lastevent" };
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": both }).await.unwrap();
    for worker in &workers {
        worker.reports("/customers\":\"").await;
    }
    admin
        .run_command(doc! { "waitForFailPoint": "failCommand", "timesEntered": 12, "maxTimeMS": 100_000 })
        .await
        .unwrap();
    register(&world, 5..10).await;
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await.unwrap();
    register(&world, 10..15).await;

    assert_eq!(queue.take(15).await.len(), 15);
    assert_trail_is(&world, 15).await;
}

#[tokio::test]
async fn sigterm_drains_so_that_a_restart_repeats_nothing() {
    let world = World::new().await;
    let (mut queue, workers) = (world.queue("#").await, world.start_workers().await);
    register(&world, 0..50).await;
    let first = queue.take(50).await;
    for worker in &workers {
        assert!(worker.terminate().await.unwrap().success());
    }
    register(&world, 50..51).await;
    let _workers = world.start_workers().await;
    assert_eq!((first.len(), &queue.next().await["subject"]), (50, &"50".into()));
    assert_trail_is(&world, 51).await;
}

#[tokio::test]
async fn a_checkpoint_behind_the_trail_doubles_no_entry() {
    let world = World::new().await;
    let checkpoints = world.database.collection::<bson::Document>("lastevent_checkpoints");
    let auditor = world.start("audit").await;
    let early = eventually("a noted checkpoint", async || {
        checkpoints.find_one(doc! { "progress.note": { "$ne": null } }).await.unwrap()
    })
    .await;
    register(&world, 0..20).await;
    world.trail(20).await;
    auditor.terminate().await.unwrap();
    checkpoints.replace_one(doc! { "_id": "audit/customers" }, early).await.unwrap();
    register(&world, 20..25).await;
    let _auditor = world.start("audit").await;
    assert_trail_is(&world, 25).await;
}
