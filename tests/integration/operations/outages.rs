//! MongoDB fails over, loses its majority, or goes silent.

use lastevent_stack::{Mongo, Proxy};
use lastevent_tests::{shared_mongo, shared_rabbit};

use super::*;

const ENTITIES: i32 = 20;

/// Brings every entity to `version`, whatever happens meanwhile: repeating the write changes nothing.
async fn advance(world: &World<'_>, version: i64) {
    let customers = lastevent::mongo::durable::<Document>(&world.database, "customers");
    eventually("a majority write", async || {
        let update = doc! { "$set": stamped(doc! { "n": version }, "Changed", version) };
        customers.update_many(doc! { "version": version - 1 }, update).await.ok()
    })
    .await;
}

async fn assert_nothing_lost(world: &World<'_>, queue: &mut lastevent_tests::Queue, workers: &[Running], last: i64) {
    let count = ENTITIES as usize * last as usize;
    assert_versions(&queue.take(count).await, ENTITIES as usize, last);
    assert_eq!(sound_trail(world).await.len(), count);
    for worker in workers {
        worker.reports(r#""status":"ok""#).await;
    }
}

async fn assert_stalled_but_alive(workers: &[Running]) {
    for worker in workers {
        worker.reports(r#""status":"stalled""#).await;
        assert_eq!(worker.admin("/readyz").await.unwrap().0, 200);
    }
}

#[tokio::test]
async fn b11_a_step_down_under_load_and_a_lost_majority_lose_nothing() {
    let mongo = Mongo::builder().three_nodes().start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    let mut queue = world.queue("#").await;
    let workers = world.start_workers().await;
    register(&lastevent::mongo::durable(&world.database, "customers"), 0..ENTITIES).await;

    let (mut version, has_stepped_down) = (1, std::cell::Cell::new(false));
    let load = async {
        while !has_stepped_down.get() {
            version += 1;
            advance(&world, version).await;
        }
    };
    let step_down = async {
        world.trail(3 * ENTITIES as usize).await;
        mongo.step_down().await.unwrap();
        has_stepped_down.set(true);
    };
    tokio::join!(load, step_down);

    let primary = mongo.primary().await.unwrap();
    let secondaries = (0..3).filter(|member| *member != primary).map(|member| mongo.member(member));
    secondaries.clone().for_each(|secondary| secondary.freeze());
    assert_stalled_but_alive(&workers).await;
    secondaries.for_each(|secondary| secondary.thaw());
    advance(&world, version + 1).await;
    assert_nothing_lost(&world, &mut queue, &workers, version + 1).await;
}

#[tokio::test]
async fn b11_a_silent_connection_shows_as_a_stall_and_heals() {
    let mut world = World::new().await;
    let proxy = Proxy::start(shared_mongo().await.port()).await.unwrap();
    world.mongo_uri = shared_mongo().await.uri_via(&proxy);
    world.configure("");
    let mut queue = world.queue("#").await;
    let workers = world.start_workers().await;
    register(&world.customers(), 0..ENTITIES).await;
    world.trail(ENTITIES as usize).await;

    proxy.blackhole();
    advance(&world, 2).await;
    assert_stalled_but_alive(&workers).await;
    proxy.heal();
    advance(&world, 3).await;
    assert_nothing_lost(&world, &mut queue, &workers, 3).await;
}
