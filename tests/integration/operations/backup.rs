//! The runbook in docs/backup.md.

use lastevent_stack::{Mongo, output, tool};

use super::*;

fn archive(world: &World<'_>) -> String {
    format!("--archive={}", world.folder.path().join("backup.archive").display())
}

pub async fn dump(world: &World<'_>, options: &[&str]) {
    let mut command = tool("mongodump").unwrap();
    command.args(["--uri", &world.mongo_uri, "--db", &world.name, &archive(world)]).args(options);
    output(command).await.unwrap();
}

pub async fn restore(world: &World<'_>, uri: &str) {
    let mut command = tool("mongorestore").unwrap();
    command.args(["--uri", uri, &archive(world), "--drop"]);
    output(command).await.unwrap();
}

/// Backs up entities 0 and 1, then changes 0 and adds 2, and leaves the workers stopped.
async fn back_up_and_go_on(world: &World<'_>, queue: &mut lastevent_tests::Queue) {
    let workers = world.start_workers().await;
    register(&world.customers(), 0..2).await;
    tokio::join!(world.caught_up("publish"), world.caught_up("audit"));
    dump(world, &["--excludeCollection=lastevent_leases"]).await;
    change(&world.customers(), doc! { "_id": 0 }, 2).await;
    register(&world.customers(), 2..3).await;
    tokio::join!(queue.take(4), world.trail(4));
    terminate(workers).await;
}

/// The steps after `mongorestore`. Returns the messages up to the gap, and the trail.
async fn resume(world: &World<'_>, queue: &mut lastevent_tests::Queue) -> (Vec<String>, Vec<String>) {
    assert!(world.run(&["resync"]).await.success().contains("No stream is stopped"));
    assert_eq!(report(world, "doctor").await.0, 1);
    let _workers = world.start_workers().await;
    both_stopped(world).await;
    world.run(&["resync"]).await.success();

    let mut messages: Vec<String> = Vec::new();
    while !messages.last().is_some_and(|last| last.starts_with("Gap") && last != "Gap imagesMissing") {
        messages.extend(message_summary(&[queue.next().await]));
    }
    let baselines = queue.take(2).await;
    assert_eq!(sorted(message_summary(&baselines)), ["Baseline 0", "Baseline 1"]);
    assert!(baselines.iter().all(|event| event["data"]["version"] == 1), "they show the restored state");
    let trail = summary(&sound_trail(world).await);
    let doctor = report(world, "doctor").await;
    assert_eq!(doctor.0, 0, "{:#}", doctor.1);
    (messages, trail)
}

#[tokio::test]
async fn a_database_is_restored_in_place() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    back_up_and_go_on(&world, &mut queue).await;
    restore(&world, &world.mongo_uri).await;

    // The oplog still has what happened after the backup, so the trail regains it, though perhaps without images.
    let (messages, trail) = resume(&world, &mut queue).await;
    assert_eq!((messages.len(), &*messages[2]), (3, "Gap dropped"), "{messages:?}");
    assert!(["Changed 0", "Gap imagesMissing"].contains(&&*trail[2]), "{trail:?}");
    assert_eq!(trail[3..], ["Registered 2", "Gap dropped", "Baseline 0", "Baseline 1", "Gone 2"]);
}

#[tokio::test]
async fn a_database_is_restored_into_a_new_deployment() {
    let mut world = World::new().await;
    let mut queue = world.queue("#").await;
    back_up_and_go_on(&world, &mut queue).await;
    let new = Mongo::start().await.unwrap();
    // Within one second, the cluster times of two deployments have no order.
    let backed_up = lastevent::mongo::cluster_time(&world.database).await.unwrap().date();
    let is_later = async || (bson::DateTime::now().saturating_duration_since(backed_up).as_secs() > 0).then_some(());
    eventually("the second after the backup", is_later).await;
    restore(&world, &new.uri()).await;
    (world.mongo_uri, world.database) = (new.uri(), new.client().await.unwrap().database(&world.name));
    world.configure("");

    let (messages, trail) = resume(&world, &mut queue).await;
    // An oplog that begins within the checkpoint's second can seem older than it. The collection's new id tells then.
    let is_gap = |summary: &str| ["Gap historyLost", "Gap replaced"].contains(&summary);
    std::assert_matches!(&messages[..], [only] if is_gap(only));
    assert!(is_gap(&trail[2]), "{trail:?}");
    assert_eq!([&trail[..2], &trail[3..]], [["Registered 0", "Registered 1"], ["Baseline 0", "Baseline 1"]]);
}

#[tokio::test]
async fn a_trail_shorter_than_its_checkpoint_stops_the_stream() {
    let world = World::new().await;
    let auditor = world.start("audit").await;
    register(&world.customers(), 0..1).await;
    world.trail(1).await;
    dump(&world, &["--collection=customers_audit"]).await;
    register(&world.customers(), 1..2).await;
    world.trail(2).await;
    terminate([auditor]).await;

    restore(&world, &world.mongo_uri).await;
    assert!(world.run(&["doctor", "--worker=audit"]).await.stdout.contains("does not fit the trail"));
    let _auditor = world.start("audit").await;
    register(&world.customers(), 2..3).await;
    stalled_by(&world, "audit/customers", "does not fit the trail").await;
    assert_eq!(world.trail(1).await.len(), 1);

    world.run(&["resync"]).await.success();
    let expected = ["Registered 0", "Gap checkpointLost", "Baseline 0", "Baseline 1", "Baseline 2"];
    assert_eq!(summary(&sound_trail(&world).await), expected);
}

#[tokio::test]
async fn lost_checkpoints_become_a_gap_and_lost_leases_come_back() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    let _workers = world.start_workers().await;
    register(&world.customers(), 0..1).await;
    tokio::join!(queue.take(1), world.trail(1));

    for name in ["lastevent_checkpoints", "lastevent_leases"] {
        world.database.collection::<Document>(name).drop().await.unwrap();
    }
    let leases = lastevent::stream::Leases::new(&world.database);
    eventually("both streams to miss their checkpoints", async || {
        (leases.find(doc! { "problem": { "$regex": "is gone" } }).await.ok()?.len() == 2).then_some(())
    })
    .await;
    register(&world.customers(), 1..2).await;
    world.setup().await;

    assert_eq!(message_summary(&[queue.next().await]), ["Gap checkpointLost"]);
    stream_when(&world, "publish/customers", "stopped", |stream| stream.stopped.is_some()).await;
    world.run(&["resync"]).await.success();
    assert_eq!(sorted(message_summary(&queue.take(2).await)), ["Baseline 0", "Baseline 1"]);
    let trail = summary(&sound_trail(&world).await);
    assert_eq!(trail, ["Registered 0", "Gap checkpointLost", "Baseline 0", "Baseline 1"]);
}
