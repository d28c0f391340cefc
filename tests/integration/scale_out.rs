//! Partitions over replicas, and many collections on one cursor.

use std::collections::{BTreeMap, BTreeSet};

use bson::doc;
use futures_util::future::join_all;
use lastevent::stream::Leases;
use lastevent_tests::oracle::{Evidence, Verdict};
use lastevent_tests::{Load, World, eventually, stamped};

/// Waits until the publisher's replicas own this many streams each, fewest first.
async fn spread(world: &World<'_>, expected: &[usize]) {
    eventually(&format!("streams to spread as {expected:?}"), async || {
        let streams = doc! { "worker": "publish", "collection": "customers" };
        let mut owners = BTreeMap::<_, usize>::new();
        for lease in Leases::new(&world.database).find(streams).await.ok()? {
            *owners.entry(lease.owner?).or_default() += 1;
        }
        let mut shares: Vec<_> = owners.into_values().collect();
        shares.sort_unstable();
        (shares == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn partitions_spread_over_replicas_and_change_their_number_under_load() {
    let world = World::new().await;
    let partition = async |count: usize| {
        world.configure(&format!("partitions = {count}\n{}", Load::tokens()));
        world.setup().await;
    };
    partition(4).await;
    let mut queue = world.queue("#").await;
    let ([first, _auditor], second) = tokio::join!(world.start_workers(), world.start("publish"));
    let (_service, url) = world.serve("customers", &[]).await;
    let mut load = Load::new(2, &[url], world.customers(), 40);
    load.during(100, spread(&world, &[2, 2])).await;

    // The frozen replica's partitions fall behind, so the new ones start from unequal positions.
    first.freeze();
    load.during(200, async {}).await;
    load.during(0, partition(7)).await;
    load.during(0, partition(3)).await;
    first.thaw();
    load.during(100, spread(&world, &[1, 2])).await;

    load.during(0, partition(1)).await;
    load.during(100, spread(&world, &[1])).await;
    load.during(0, partition(6)).await;
    load.during(100, spread(&world, &[3, 3])).await;
    assert!(load.during(0, second.terminate()).await.unwrap().success());
    load.during(100, spread(&world, &[6])).await;

    let ledger = load.finish().await.unwrap();
    Verdict::of(&ledger, &Evidence::gather(&world.database, &mut queue, &ledger).await.unwrap()).assert_clean();
}

#[tokio::test]
async fn each_partition_publishes_only_its_own_entities() {
    let world = World::new().await;
    world.configure("partitions = 4");
    let mut queue = world.queue("#").await;
    let _publishers = tokio::join!(world.start("publish"), world.start("publish"));
    spread(&world, &[2, 2]).await;
    world.customers().insert_many((0..200).map(|id| stamped(doc! { "_id": id }, "Registered", 1))).await.unwrap();
    world.caught_up("publish").await;
    world.customers().insert_one(stamped(doc! { "_id": 200 }, "Registered", 1)).await.unwrap();

    let mut ids = Vec::new();
    while ids.last() != Some(&200) {
        ids.push(queue.next().await["data"]["entityId"].as_i64().unwrap());
    }
    ids.sort_unstable();
    assert_eq!(ids, (0..=200).collect::<Vec<_>>());
}

#[tokio::test]
async fn one_process_follows_100_collections_on_one_cursor() {
    let world = World::new().await;
    let names: Vec<_> = (0..100).map(|number| format!("things{number}")).collect();
    let section = |name: &String| format!("[[collection]]\nname = '{name}'\npublish_fields = ['*']\n");
    world.configure_collections(&names.iter().map(section).collect::<String>());
    let mut queue = world.queue("#").await;
    let _publisher = world.start("publish").await;

    let mut write_to_all = async |id: i32| {
        let insert = async |name: &String| {
            world.database.collection(name).insert_one(stamped(doc! { "_id": id }, "Made", 1)).await.unwrap()
        };
        join_all(names.iter().map(insert)).await;
        let mut awaited: BTreeSet<_> = names.iter().map(|name| format!("{name}.Made")).collect();
        while !awaited.is_empty() {
            let event = queue.next().await;
            if event["data"]["entityId"] == id {
                awaited.remove(event["type"].as_str().unwrap());
            }
        }
    };
    let change_streams = async || Vec::from_iter(world.change_streams().await.into_keys());

    write_to_all(1).await;
    // A stream that stalls on a busy machine gets a cursor of its own for a moment, hence the retry.
    let mut id = 1;
    eventually("one cursor to carry a write to every collection", async || {
        let before = Some(change_streams().await).filter(|cursors| cursors.len() == 1)?;
        id += 1;
        write_to_all(id).await;
        (change_streams().await == before).then_some(())
    })
    .await;
}
