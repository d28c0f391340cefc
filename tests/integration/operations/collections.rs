//! Collections that lose their images, leave the config, or are dropped and replaced.

use lastevent::mongo::collection_info;

use super::*;

async fn keep_images(world: &World<'_>, enabled: bool) {
    let command = doc! { "collMod": "customers", "changeStreamPreAndPostImages": { "enabled": enabled } };
    world.database.run_command(command).await.unwrap();
}

#[tokio::test]
async fn b04_a_change_without_images_is_a_gap_for_that_entity_alone() {
    let world = World::new().await;
    let (customers, mut queue) = (world.customers(), world.queue("#").await);
    let _workers = world.start_workers().await;
    register(&customers, 0..2).await;
    keep_images(&world, false).await;
    change(&customers, doc! { "_id": 0 }, 2).await;
    keep_images(&world, true).await;
    change(&customers, doc! { "_id": 1 }, 2).await;

    let events = queue.take(4).await;
    let gap = &events.iter().find(|event| event["type"] == "customer.Gap").unwrap()["data"];
    assert_eq!((&gap["entityId"], &gap["event"]["paths"]), (&0.into(), &vec!["/n"].into()));
    assert_eq!((&gap["changes"], &gap["state"], &gap["actor"]), (&Value::Array(vec![]), &Value::Null, &Value::Null));
    assert_eq!(summary(&sound_trail(&world).await[2..]), ["Gap imagesMissing", "Changed 1"]);
}

#[tokio::test]
async fn b06_the_rest_goes_on_after_a_collection_and_a_filter_leave_the_config() {
    let world = World::new().await;
    world.configure(&format!("publish_types = ['Registered']\n{ORDERS}"));
    let (customers, orders) = (world.customers(), world.database.collection("orders"));
    let mut queue = world.queue("#").await;
    let workers = world.start_workers().await;
    register(&customers, 0..1).await;
    change(&customers, doc! {}, 2).await;
    register(&orders, 7..8).await;
    assert_eq!(sorted(message_summary(&queue.take(2).await)), ["Registered 0", "Registered 7"]);
    world.caught_up("publish").await;
    terminate(workers).await;

    change(&orders, doc! {}, 2).await;
    change(&customers, doc! {}, 3).await;
    world.configure("");
    let _workers = world.start_workers().await;
    let next = queue.next().await;
    assert_eq!((&next["type"], &next["data"]["version"]), (&"customer.Changed".into(), &3.into()));

    assert!(world.run(&["doctor"]).await.stdout.contains("`lastevent forget publish orders`"));
    for worker in ["publish", "audit"] {
        world.run(&["forget", worker, "orders"]).await.success();
    }
    assert_eq!(summary(&sound_trail(&world).await), ["Registered 0", "Changed 0", "Changed 0"]);
    assert!(world.run(&["forget", "audit", "customers"]).await.failure().contains("is running this stream"));
}

#[tokio::test]
async fn a_stream_that_is_only_waiting_is_not_retired() {
    let world = World::new().await;
    world.setup().await;
    assert!(world.run(&["forget", "publish", "customers"]).await.failure().contains("still publishes"));

    let config = std::fs::read_to_string(world.config_path()).unwrap();
    let (before, rest) = config.split_once("[rabbitmq]").unwrap();
    std::fs::write(world.config_path(), [before, &rest[rest.find("[[collection]]").unwrap()..]].concat()).unwrap();
    assert!(!world.run(&["doctor"]).await.success().contains("forget"));
}

#[tokio::test]
async fn b07_a_worker_that_starts_after_a_drop_records_it_and_creates_nothing() {
    let world = World::new().await;
    world.setup().await;
    world.customers().drop().await.unwrap();

    let _workers = world.start_workers().await;
    both_stopped(&world).await;
    assert!(collection_info(&world.database, "customers").await.unwrap().is_none());
}

/// Lets `replace` leave entity 1 of 0 and 1 in a new `customers`. `more` is config for a shared cursor.
async fn survives(more: &str, cause: &str, replace: impl AsyncFnOnce(&World<'_>)) {
    let world = World::new().await;
    world.configure(more);
    let (customers, mut queue) = (world.customers(), world.queue("customer.#").await);
    let workers = world.start_workers().await;
    register(&customers, 0..2).await;
    tokio::join!(queue.take(2), world.trail(2));

    replace(&world).await;
    both_stopped(&world).await;
    if more == ORDERS {
        register(&world.database.collection("orders"), 0..1).await;
        world.trail_of("orders", 1).await;
    }
    world.run(&["resync", "customers"]).await.success();
    assert!(collection_info(&world.database, "customers").await.unwrap().unwrap().keeps_images);

    let gap = format!("Gap {cause}");
    assert_eq!(message_summary(&queue.take(2).await), [&*gap, "Baseline 1"]);
    world.trail(5).await;
    change(&customers, doc! {}, 2).await;
    assert_eq!(message_summary(&[queue.next().await]), ["Changed 1"]);
    assert_eq!(summary(&sound_trail(&world).await[2..]), [&*gap, "Baseline 1", "Gone 0", "Changed 1"]);
    assert!(workers.iter().all(|worker| worker.exit_status().is_none()));
}

async fn survives_on_either_cursor(cause: &str, replace: impl AsyncFn(&World<'_>)) {
    tokio::join!(survives("", cause, &replace), survives(ORDERS, cause, &replace));
}

#[tokio::test]
async fn b07_drop_and_create_again() {
    survives_on_either_cursor("dropped", async |world| {
        world.customers().drop().await.unwrap();
        register(&world.customers(), 1..2).await;
    })
    .await;
}

#[tokio::test]
async fn b07_rename() {
    survives_on_either_cursor("renamed", async |world| {
        let name = &world.name;
        let rename = doc! { "renameCollection": format!("{name}.customers"), "to": format!("{name}.former") };
        world.database.client().database("admin").run_command(rename).await.unwrap();
        register(&world.customers(), 1..2).await;
    })
    .await;
}

#[tokio::test]
async fn b07_out() {
    survives_on_either_cursor("replaced", async |world| {
        world.customers().aggregate([doc! { "$match": { "_id": 1 } }, doc! { "$out": "customers" }]).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn b07_mongorestore_with_drop() {
    survives("", "dropped", async |world| {
        backup::dump(world, &["--collection=customers", r#"--query={"_id":1}"#]).await;
        backup::restore(world, &world.mongo_uri).await;
    })
    .await;
}
