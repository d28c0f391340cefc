//! A broker that dies, blocks, refuses, or takes only small messages.

use lapin::types::{AMQPValue, FieldTable};
use lastevent::core::Position;
use lastevent::stream::Checkpoints;
use lastevent_stack::Rabbit;
use lastevent_tests::{Queue, shared_mongo};

use super::*;

const STREAM: &str = "publish/customers";

async fn position(world: &World<'_>) -> Position {
    Checkpoints::new(&world.database).find(doc! { "_id": STREAM }).await.unwrap()[0].progress.position
}

/// Makes a write that cannot be delivered, and checks that `status` says why and that the checkpoint stays before it.
async fn holds_at(world: &World<'_>, cause: &str, write: impl Future<Output = ()>) {
    write.await;
    let written = lastevent::mongo::cluster_time(&world.database).await.unwrap();
    stalled_by(world, STREAM, cause).await;
    let (code, status) = report(world, "status").await;
    assert!(code == 1 && status["findings"].to_string().contains("publish/customers is stalled"), "{status:#}");
    assert!(position(world).await.time <= written);
}

async fn refusing_past(world: &World<'_>, length: i32) -> Queue {
    let mut limits = FieldTable::default();
    limits.insert("x-max-length".into(), AMQPValue::LongInt(length));
    limits.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    Queue::bind(world.rabbit, &world.name, &world.name, "#", limits).await
}

/// These share a broker because starting one is slow.
#[tokio::test]
async fn b13_b14_on_a_broker_of_their_own() {
    let rabbit = Rabbit::builder().config("max_message_size = 8192").start().await.unwrap();
    let world = async || World::on(shared_mongo().await, &rabbit).await;
    b14_a_small_limit_is_learned(&world().await).await;
    b13_a_memory_alarm_and_a_kill_mid_batch(&world().await).await;
}

async fn b14_a_small_limit_is_learned(world: &World<'_>) {
    let (customers, mut queue) = (world.customers(), world.queue("#").await);
    world.setup().await;
    let _auditor = world.start("audit").await;
    register(&customers, 0..1).await;
    let large = "x".repeat(10_000);
    let set = async |fields| customers.update_one(doc! {}, doc! { "$set": fields }).await.unwrap();
    set(stamped(doc! { "text": &large }, "Grown", 2)).await;
    set(doc! { "text": "", "version": 3, "lastEvent": { "type": "Quoted", "data": { "text": &large } } }).await;
    change(&customers, doc! {}, 4).await;
    customers.insert_one(doc! { "_id": &large }).await.unwrap();
    let _publisher = world.start("publish").await;

    let events = queue.take(4).await;
    assert_versions(&events, 1, 4);
    let omitted = Value::from_iter(events.iter().map(|event| event["data"]["omitted"].clone()));
    assert_eq!(omitted, serde_json::json!([null, ["changes", "state"], ["event", "changes", "state"], null]));
    world.caught_up("publish").await;
    assert!(world.run(&["parked"]).await.success().contains("larger than the broker takes"));
    assert!(world.run(&["parked", "retry"]).await.success().contains("0 sent, 1 parked"));

    world.trail(5).await;
    let replayed = world.run(&["replay", "customers", "--json", "--queue", &format!("{}:#", world.name)]).await;
    let report: Value = serde_json::from_str(&replayed.stdout).unwrap();
    assert_eq!(report["unroutable"].as_object().unwrap().values().collect::<Vec<_>>(), [1], "{report}");
    assert_versions(&queue.take(4).await, 1, 4);
}

async fn b13_a_memory_alarm_and_a_kill_mid_batch(world: &World<'_>) {
    const ENTITIES: i32 = 1200;
    let (customers, rabbit) = (world.customers(), world.rabbit);
    world.queue("#").await;
    let publisher = world.start("publish").await;
    register(&customers, 0..ENTITIES).await;
    world.caught_up("publish").await;

    rabbit.ctl(&["set_vm_memory_high_watermark", "absolute", "1MB"]).await.unwrap();
    let alarm = async || rabbit.process().log().contains("memory resource limit alarm set").then_some(());
    eventually("the alarm", alarm).await;
    holds_at(world, "memory or disk alarm", change(&customers, doc! {}, 2)).await;
    rabbit.ctl(&["set_vm_memory_high_watermark", "0.6"]).await.unwrap();
    world.caught_up("publish").await;

    // Frozen first, so that it dies with a batch unconfirmed.
    rabbit.process().freeze();
    holds_at(world, "not confirming", change(&customers, doc! {}, 3)).await;
    rabbit.kill();
    holds_at(world, "that the broker runs", change(&customers, doc! {}, 4)).await;
    assert_eq!(publisher.admin("/readyz").await.unwrap().0, 200);
    rabbit.restart().await.unwrap();
    world.caught_up("publish").await;
    assert_versions(&world.queue("#").await.take(4 * ENTITIES as usize).await, ENTITIES as usize, 4);
    assert_eq!(report(world, "status").await.1["parked"], 0);
}

#[tokio::test]
async fn b13_a_full_queue_holds_the_stream_and_order_survives_its_nacks() {
    let world = World::new().await;
    let mut queue = refusing_past(&world, 20).await;
    let _publisher = world.start("publish").await;
    let writes = async {
        register(&world.customers(), 0..10).await;
        for version in 2..=20 {
            change(&world.customers(), doc! {}, version).await;
        }
    };
    holds_at(&world, "Drain the queue that is full", writes).await;
    assert_versions(&queue.take(200).await, 10, 20);
}

#[tokio::test]
async fn order_survives_nacks_across_a_backlogs_batches() {
    let world = World::new().await;
    let mut queue = refusing_past(&world, 2200).await;
    world.setup().await;
    // Each batch of 1,000 then has some entities of the one before it, and some others.
    register(&world.customers(), 0..1500).await;
    for version in 2..=5 {
        change(&world.customers(), doc! {}, version).await;
    }
    let _publisher = world.start("publish").await;
    stalled_by(&world, STREAM, "Drain the queue that is full").await;
    // Memory is bounded: beyond the third batch, which is stuck, only two are read.
    assert!(world.change_streams().await.values().all(|changes| *changes <= 5000));
    assert_versions(&queue.take(7500).await, 1500, 5);
}

#[tokio::test]
async fn b13_events_wait_for_a_deleted_exchange() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    let publisher = world.start("publish").await;
    register(&world.customers(), 0..10).await;
    world.caught_up("publish").await;

    queue.channel.exchange_delete(world.name.as_str().into(), Default::default()).await.unwrap();
    holds_at(&world, "no exchange", change(&world.customers(), doc! {}, 2)).await;
    // Between the declaration and the binding, events would be parked.
    publisher.freeze();
    world.queue("#").await;
    publisher.thaw();
    assert_versions(&queue.take(20).await, 10, 2);
}
