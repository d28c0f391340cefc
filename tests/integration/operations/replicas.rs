//! Several replicas of a worker, and workers that die.

use std::time::Instant;

use lastevent_stack::Mongo;
use lastevent_tests::shared_rabbit;

use super::*;

async fn owner_other_than(world: &World<'_>, name: &str, earlier: &Option<String>) -> Option<String> {
    stream_when(world, name, "taken", |stream| stream.owner.is_some() && stream.owner != *earlier).await.owner
}

#[tokio::test]
async fn a_standby_takes_over_after_sigterm_and_after_a_kill() {
    let world = World::new().await;
    let (name, mut queue) = ("publish/customers", world.queue("#").await);
    let mut leader = world.start("publish").await;
    let mut owner = owner_other_than(&world, name, &None).await;
    register(&world.customers(), 0..10).await;

    for (version, signal) in [(2, "SIGTERM"), (3, "SIGKILL")] {
        let (standby, ended) = (world.start("publish").await, Instant::now());
        match signal {
            "SIGTERM" => terminate([leader]).await,
            _ => leader.kill(),
        }
        owner = owner_other_than(&world, name, &owner).await;
        println!("takeover after {signal}: {:?}", ended.elapsed());
        change(&world.customers(), doc! {}, version).await;
        leader = standby;
    }
    assert_versions(&queue.take(30).await, 10, 3);
}

#[tokio::test]
async fn streams_spread_over_replicas() {
    let world = World::new().await;
    world.configure(&format!("partitions = 3\n{ORDERS}"));
    let mut queue = world.queue("#").await;
    let first = world.start("publish").await;
    let owns = async |replica: &Running, count| {
        let probe = async || {
            let health: Value = serde_json::from_str(&replica.admin("/healthz").await?.1).ok()?;
            (health["streams"].as_array()?.len() == count).then_some(())
        };
        eventually(&format!("a replica to own {count} streams"), probe).await;
    };
    owns(&first, 4).await;
    register(&world.customers(), 0..30).await;

    let second = world.start("publish").await;
    change(&world.customers(), doc! {}, 2).await;
    tokio::join!(owns(&first, 2), owns(&second, 2));
    change(&world.customers(), doc! {}, 3).await;
    terminate([first]).await;
    owns(&second, 4).await;
    change(&world.customers(), doc! {}, 4).await;
    assert_versions(&queue.take(120).await, 30, 4);
}

#[tokio::test]
async fn one_stream_that_fails_does_not_stop_another_on_its_cursor() {
    let world = World::new().await;
    world.configure(ORDERS);
    let (customers, orders) = (world.customers(), world.database.collection("orders"));
    let auditor = world.start("audit").await;
    accept_entries(&world, doc! { "never": { "$exists": true } }).await;

    for id in 0..6 {
        register(&customers, id..id + 1).await;
        register(&orders, id..id + 1).await;
        world.trail_of("orders", id as usize + 1).await;
    }
    stalled_by(&world, "audit/customers", "a validator in MongoDB refused").await;
    assert_eq!(auditor.admin("/readyz").await.unwrap().0, 200);

    accept_entries(&world, doc! {}).await;
    assert_eq!(summary(&sound_trail(&world).await), Vec::from_iter((0..6).map(|id| format!("Registered {id}"))));
    stream_when(&world, "audit/customers", "well again", |stream| stream.problem.is_none()).await;
}

#[tokio::test]
async fn b09_a_kill_within_a_large_transaction_leaves_each_event_once() {
    const WRITES: i32 = 5000;
    let world = World::new().await;
    world.setup().await;
    accept_entries(&world, doc! { "_id": { "$lte": 2500 } }).await;
    let mut session = world.database.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    let customers = world.customers();
    customers.insert_many((0..WRITES - 1000).map(|id| doc! { "_id": id })).session(&mut session).await.unwrap();
    // Pairs of these changes are the same, byte for byte.
    let flips = Vec::from_iter((0..1000).map(|flip| doc! { "q": { "_id": 0 }, "u": { "$set": { "on": flip % 2 } } }));
    world.database.run_command(doc! { "update": "customers", "updates": flips }).session(&mut session).await.unwrap();
    session.commit_transaction().await.unwrap();

    let auditor = world.start("audit").await;
    world.trail(2500).await;
    auditor.kill();
    accept_entries(&world, doc! {}).await;
    auditor.restart().unwrap();

    let inserts = (0..WRITES - 1000).map(|id| format!("Unattributed {id}"));
    let expected: Vec<_> = inserts.chain((0..1000).map(|_| "Unattributed 0".into())).collect();
    assert!(summary(&sound_trail(&world).await) == expected);
}

#[tokio::test]
async fn b10_a_thawed_leader_moves_no_checkpoint_and_forks_no_trail() {
    let mongo = Mongo::start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    let (name, customers) = ("audit/customers", world.customers());
    let leader = world.start("audit").await;
    let owner = owner_other_than(&world, name, &None).await;
    let standby = world.start("audit").await;
    register(&customers, 0..100).await;
    leader.freeze();
    change(&customers, doc! {}, 2).await;
    let successor = owner_other_than(&world, name, &owner).await;
    world.caught_up("audit").await;

    let checkpoints = lastevent::mongo::durable::<Document>(&world.database, "lastevent_checkpoints");
    let checkpoint = async || checkpoints.find_one(doc! { "_id": name }).await.unwrap().unwrap();
    let before = checkpoint().await;
    // The leader's stream gets to fail and reopen before the leader has looked at the leases again.
    let slow = doc! { "failCommands": ["aggregate"], "namespace": format!("{}.lastevent_leases", world.name), "blockConnection": true, "blockTimeMS": 1000 };
    let admin = world.database.client().database("admin");
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": slow }).await.unwrap();
    leader.thaw();
    change(&customers, doc! {}, 3).await;
    leader.reports(r#""streams":[]"#).await;

    let trail = sound_trail(&world).await;
    let expected = (1..=3).flat_map(|version| [Some(version); 100]);
    assert_eq!(Vec::from_iter(trail.iter().map(|entry| entry.event.version)), Vec::from_iter(expected));
    assert_eq!(checkpoint().await.get("fence"), before.get("fence"), "only the successor has claimed it");
    assert_eq!(stream_when(&world, name, "listed", |_| true).await.owner, successor);
    terminate([leader, standby]).await;
}
