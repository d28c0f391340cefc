//! The store, a baseline and both workers through `mongos`.

use bson::{Document, doc};
use lastevent_stack::Mongo;
use lastevent_tests::oracle::{Evidence, Verdict};
use lastevent_tests::{Load, World, eventually, shared_rabbit, stamped};
use tokio::sync::OnceCell;

/// A database whose primary shard is `shard0`.
async fn sharded_world() -> World<'static> {
    static CLUSTER: OnceCell<Mongo> = OnceCell::const_new();
    let start = async || Mongo::builder().sharded().cache_gb(0.25).start().await.unwrap();
    let (mongo, rabbit) = tokio::join!(CLUSTER.get_or_init(start), shared_rabbit());
    let world = World::on(mongo, rabbit).await;
    admin(&world, doc! { "enableSharding": &world.name, "primaryShard": "shard0" }).await;
    world
}

async fn admin(world: &World<'_>, command: Document) {
    world.database.client().database("admin").run_command(command).await.unwrap();
}

/// Shards `customers` by `field` and splits it. The last chunk goes to `shard1`.
async fn shard(world: &World<'_>, field: &str, bounds: &[&str]) {
    let namespace = format!("{}.customers", world.name);
    admin(world, doc! { "shardCollection": &namespace, "key": { field: 1 } }).await;
    for bound in bounds {
        admin(world, doc! { "split": &namespace, "middle": { field: bound } }).await;
    }
    move_chunk(world, doc! { field: bounds.last() }, "shard1").await;
}

async fn move_chunk(world: &World<'_>, holding: Document, to: &str) {
    let command = doc! { "moveChunk": format!("{}.customers", world.name), "find": holding, "to": to };
    let admin = world.database.client().database("admin");
    // A shard takes part in one migration at a time.
    eventually("a chunk to move", async || admin.run_command(command.clone()).await.ok()).await;
}

#[tokio::test]
async fn nothing_is_lost_while_chunks_and_the_primary_shard_move() {
    let world = sharded_world().await;
    world.configure(&format!("partitions = 2\n{}", Load::tokens()));
    let (_service, url) = world.serve("customers", &[]).await;
    // MongoDB keeps a field unique only if the shard key begins with it.
    world.customers().drop_index("email").await.unwrap();
    shard(&world, "_id", &["c-3", "d"]).await;
    // More than one baseline chunk, on both shards.
    let old = (0..2500).map(|number| doc! { "_id": format!("{}-{number}", ["a", "z"][number % 2]), "name": "Old Ltd" });
    world.customers().insert_many(old).await.unwrap();
    let mut queue = world.queue("#").await;
    world.setup().await;

    // At first all commands go to one shard and the other is idle. Only then is a baseline in exact order,
    // since a transaction across shards shows in snapshots before it shows in the change stream.
    let mut load = Load::new(3, &[url], world.customers(), 60);
    let [publisher, _auditor] = load.during(100, world.start_workers()).await;
    load.during(100, world.caught_up("audit")).await;
    load.during(100, move_chunk(&world, doc! { "_id": "c-3" }, "shard1")).await;
    load.during(100, move_chunk(&world, doc! { "_id": "c-0" }, "shard1")).await;
    load.during(100, admin(&world, doc! { "movePrimary": &world.name, "to": "shard1" })).await;
    load.during(100, async {}).await;

    let ledger = load.finish().await.unwrap();
    let evidence = Evidence::gather(&world.database, &mut queue, &ledger).await.unwrap();
    Verdict::of(&ledger, &evidence).assert_clean();
    assert!(evidence.live.len() > 2500);
    assert!(publisher.admin("/metrics").await.unwrap().1.contains("lag_seconds{"));
}

#[tokio::test]
async fn a_document_that_changes_shards_is_an_unattributed_delete_and_insert() {
    let world = sharded_world().await;
    shard(&world, "region", &["m"]).await;
    let _auditor = world.start("audit").await;
    world.customers().insert_one(stamped(doc! { "_id": "c-1", "region": "east" }, "Registered", 1)).await.unwrap();
    let moved = doc! { "$set": stamped(doc! { "region": "west" }, "Relocated", 2) };
    world.customers().update_one(doc! { "_id": "c-1", "region": "east" }, moved).await.unwrap();

    let trail = world.trail(3).await;
    let summary = |entry: &Document| {
        let region = &entry["state"]["region"];
        format!("{} {} {} {region}", entry["operation"], entry["type"], entry["actor"]).replace('"', "")
    };
    let mut halves: Vec<_> = trail[1..].iter().map(summary).collect();
    halves.sort();
    assert_eq!(halves, ["delete Deleted null east", "insert Unattributed null west"]);
    assert_ne!(trail[1]["eventId"], trail[2]["eventId"]);
}

#[tokio::test]
async fn an_unsharded_collection_that_moves_with_its_primary_shard_has_a_gap() {
    let world = sharded_world().await;
    world.customers().insert_one(stamped(doc! { "_id": "c-1" }, "Registered", 1)).await.unwrap();
    let auditor = world.start("audit").await;
    world.trail(1).await;
    admin(&world, doc! { "movePrimary": &world.name, "to": "shard1" }).await;
    let renamed = doc! { "$set": stamped(doc! { "name": "Other Ltd" }, "Renamed", 2) };
    world.customers().update_one(doc! { "_id": "c-1" }, renamed).await.unwrap();

    auditor.reports("lastevent resync").await;
    world.run(&["resync", "customers"]).await.success();
    let trail = world.trail(3).await;
    let types: Vec<_> = trail.iter().map(|entry| entry.get_str("type").unwrap()).collect();
    assert_eq!(types, ["Baseline", "Gap", "Baseline"]);
    assert_eq!(trail[2]["state"]["name"].as_str(), Some("Other Ltd"));
}
