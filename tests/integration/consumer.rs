//! The RabbitMQ consumer: each effect once, in order, through faults, outages and replicas.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use lapin::options::{BasicGetOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::{Channel, Connection};
use lastevent::consumer::{Consumer, Failure, Kind, Message};
use lastevent::stream::Health;
use lastevent_stack::Proxy;
use lastevent_tests::{Running, World, eventually, shared_mongo, stamped};
use mongodb::{ClientSession, Database};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

#[derive(Debug, PartialEq, Deserialize)]
enum Heard {
    Stepped { step: i32 },
}

/// A test's exchange and queue, with a publisher that sends exactly what it is told to.
struct Bus {
    world: World<'static>,
    channel: Channel,
    _connection: Connection,
}

impl Bus {
    async fn new(world: World<'static>) -> Self {
        let connection = world.rabbit.connect().await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        Self { world, channel, _connection: connection }
    }

    /// A prepared consumer, and its own client's handle on the database.
    async fn consumer(&self, types: &[&str]) -> (Consumer, Database) {
        let config = self.world.config();
        let database = config.mongodb.connect().await.unwrap();
        let consumer =
            Consumer::new(config.rabbitmq().unwrap(), &database, &self.world.name).follow_types("customer", types);
        consumer.prepare().await.unwrap();
        lastevent::mongo::ensure_collection(&database, "steps").await.unwrap();
        (consumer, database)
    }

    async fn send(&self, messages: impl IntoIterator<Item = Value>) {
        let mut confirms = Vec::new();
        for message in messages {
            let (exchange, key) = (self.world.name.as_str().into(), message["type"].as_str().unwrap().into());
            let (options, body) = (BasicPublishOptions::default(), message.to_string());
            confirms
                .push(self.channel.basic_publish(exchange, key, options, body.as_bytes(), Default::default()).await);
        }
        for confirm in confirms {
            assert!(confirm.unwrap().await.unwrap().is_ack());
        }
    }

    async fn dead_letters(&self) -> u32 {
        let (name, passive) =
            (format!("{}.dead", self.world.name), QueueDeclareOptions { passive: true, ..Default::default() });
        self.channel.queue_declare(name.into(), passive, Default::default()).await.unwrap().message_count()
    }

    /// Each entity's steps in the order in which they took effect, once there are `total`.
    async fn steps(&self, total: usize) -> BTreeMap<String, Vec<i32>> {
        let steps = self.world.database.collection::<Document>("steps");
        eventually(&format!("{total} steps"), async || {
            let found: Vec<Document> = steps.find(doc! {}).await.ok()?.try_collect().await.ok()?;
            let list =
                |entity: &Document| entity.get_array("steps").unwrap().iter().flat_map(|step| step.as_i32()).collect();
            let found: BTreeMap<String, Vec<i32>> =
                found.iter().map(|entity| (entity.get_str("_id").unwrap().into(), list(entity))).collect();
            (found.values().map(Vec::len).sum::<usize>() >= total).then_some(found)
        })
        .await
    }
}

fn message(event_type: &str, entity: &str, operation: &str, event: Value) -> Value {
    json!({
        "specversion": "1.0", "id": bson::Uuid::new().to_string(), "source": "/shop/customers",
        "type": format!("customer.{event_type}"), "subject": entity, "time": "2027-01-02T10:00:00.000Z", "sequence": "0",
        "data": { "entityId": entity, "operation": operation, "event": event },
    })
}

fn step(entity: &str, step: i32) -> Value {
    message("Stepped", entity, "update", json!({ "step": step }))
}

fn walks(entities: usize, steps: std::ops::Range<i32>) -> Vec<Value> {
    steps.flat_map(|number| (0..entities).map(move |entity| step(&format!("c-{entity}"), number))).collect()
}

/// Appends the step to its entity's list, which therefore shows any loss, duplicate or overtaking.
async fn record(database: &Database, message: &Message<Heard>, session: &mut ClientSession) -> Result<(), Failure> {
    if let Kind::Event(Heard::Stepped { step }) = message.kind {
        let (entity, append) = (doc! { "_id": &message.entity_id }, doc! { "$push": { "steps": step } });
        database.collection::<Document>("steps").update_one(entity, append).upsert(true).session(session).await?;
    }
    Ok(())
}

#[track_caller]
fn assert_walked(steps: &BTreeMap<String, Vec<i32>>, count: i32) {
    for (entity, steps) in steps {
        assert_eq!(*steps, Vec::from_iter(0..count), "of {entity}");
    }
}

#[tokio::test]
async fn duplicates_have_no_effect_and_entities_keep_their_order() {
    let bus = Bus::new(World::new().await).await;
    let (consumer, database) = bus.consumer(&["#"]).await;
    let first = walks(20, 0..15);
    let twice = first.iter().flat_map(|message| [message.clone(), message.clone()]);
    bus.send(twice.chain(first.clone()).chain(walks(20, 15..16))).await;

    // Spawned, to show that a consumer can be.
    let running = tokio::spawn(
        consumer.run(std::future::pending(), async move |message, session| record(&database, message, session).await),
    );
    assert_walked(&bus.steps(20 * 16).await, 16);
    running.abort();
}

#[tokio::test]
async fn only_faulty_messages_are_dead_lettered_and_their_writes_are_undone() {
    let bus = Bus::new(World::new().await).await;
    let (consumer, database) = bus.consumer(&["#"]).await;
    let misfit = message("Stepped", "c-0", "update", json!({ "step": "one" }));
    let (unknown, foreign) = (message("Merged", "c-0", "update", json!({})), json!({ "type": "customer.Foreign" }));
    bus.send([misfit, unknown, foreign].into_iter().chain(walks(1, 0..10))).await;

    let (failing, flaky) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let handler = async |message: &Message<Heard>, session: &mut ClientSession| {
        record(&database, message, session).await?;
        let (steps, own) = (database.collection::<Document>("steps"), doc! { "_id": "c-0" });
        match message.kind {
            Kind::Event(Heard::Stepped { step: 2 }) => {
                failing.fetch_add(1, Ordering::Relaxed);
                return Err(Failure::fault("never works"));
            }
            Kind::Event(Heard::Stepped { step: 3 }) if flaky.fetch_add(1, Ordering::Relaxed) < 2 => {
                return Err(Failure::fault("works at the third try"));
            }
            Kind::Event(Heard::Stepped { step: 4 }) => panic!("a bug in the handler"),
            Kind::Event(Heard::Stepped { step: 5 }) => return Err(mongodb::error::Error::custom("hush").into()),
            Kind::Event(Heard::Stepped { step: 6 }) => _ = steps.insert_one(own).session(session).await?,
            Kind::Event(Heard::Stepped { step: 7 }) => _ = steps.insert_one(own).session(session).await,
            _ => {}
        }
        Ok(())
    };
    let checks = async {
        assert_eq!(bus.steps(5).await["c-0"], [0, 1, 3, 8, 9]);
        eventually("the dead letters", async || (bus.dead_letters().await == 7).then_some(())).await;
    };
    consumer.retries(2, Duration::from_millis(10)).run(checks, handler).await.unwrap();

    assert!((3..=5).contains(&failing.into_inner()), "three tries alone, and perhaps some in a group");
    let dead = bus.channel.basic_get(format!("{}.dead", bus.world.name).into(), BasicGetOptions::default()).await;
    let dead: Value = serde_json::from_slice(&dead.unwrap().unwrap().data).unwrap();
    assert_eq!(dead["data"]["event"], json!({ "step": "one" }));
}

#[tokio::test]
async fn outages_and_many_reconnects_dead_letter_nothing() {
    let (mut world, mongo) = (World::new().await, shared_mongo().await);
    let (to_mongo, to_rabbit) =
        (Proxy::start(mongo.port()).await.unwrap(), Proxy::start(world.rabbit.port()).await.unwrap());
    world.mongo_uri = format!("{}&serverSelectionTimeoutMS=500", mongo.uri_via(&to_mongo));
    world.rabbit_uri = world.rabbit.uri_via(&to_rabbit);
    world.configure("");
    let bus = Bus::new(world).await;
    let (consumer, database) = bus.consumer(&["#"]).await;
    bus.send(walks(2, 0..40)).await;

    // The broker's own limit would be 20 deliveries.
    let (calls, health) = (AtomicUsize::new(0), Health::default());
    for _ in 0..22 {
        let delivered = Notify::new();
        let unavailable = async |_: &Message<Heard>, _: &mut ClientSession| {
            delivered.notify_one();
            Err(Failure::outage("the mail server is down"))
        };
        consumer
            .clone()
            .concurrency(1)
            .retries(0, Duration::ZERO)
            .run(delivered.notified(), unavailable)
            .await
            .unwrap();
    }

    let handler = async |message: &Message<Heard>, session: &mut ClientSession| {
        match calls.fetch_add(1, Ordering::Relaxed) {
            10 => to_mongo.refuse(),
            50 => to_rabbit.cut(),
            _ => {}
        }
        record(&database, message, session).await
    };
    let checks = async {
        let is_reported = || health.problems().values().any(|problem| problem.contains("no MongoDB primary"));
        eventually("the outage to show", async || is_reported().then_some(())).await;
        to_mongo.heal();
        bus.steps(80).await;
        bus.send(walks(2, 40..41)).await;
        assert_walked(&bus.steps(82).await, 41);
        eventually("health to recover", async || health.problems().is_empty().then_some(())).await;
    };
    consumer.retries(0, Duration::ZERO).reporting_to(&health).run(checks, handler).await.unwrap();
    assert_eq!(bus.dead_letters().await, 0);
}

#[tokio::test]
async fn a_running_consumer_binds_itself_to_a_new_exchange() {
    let bus = Bus::new(World::new().await).await;
    let ((consumer, database), health) = (bus.consumer(&["#"]).await, Health::default());
    let checks = async {
        eventually("the consumer", async || health.is_ready().then_some(())).await;
        bus.channel.exchange_delete(bus.world.name.as_str().into(), Default::default()).await.unwrap();
        bus.world.setup().await;
        eventually("a message to arrive", async || {
            bus.send(walks(1, 0..1)).await;
            (!bus.steps(0).await.is_empty()).then_some(())
        })
        .await;
    };
    let consumer = consumer.reporting_to(&health);
    consumer.run(checks, async |message, session| record(&database, message, session).await).await.unwrap();
}

#[tokio::test]
async fn a_standby_takes_over_in_order() {
    let bus = Bus::new(World::new().await).await;
    let (consumer, database) = bus.consumer(&["#"]).await;
    bus.send(walks(3, 0..100)).await;

    let (standby_health, is_stuck) = (Health::default(), Notify::new());
    let stuck_at_20 = async |message: &Message<Heard>, session: &mut ClientSession| {
        if message.kind == Kind::Event(Heard::Stepped { step: 20 }) {
            is_stuck.notify_one();
            return Err(Failure::outage("stuck"));
        }
        record(&database, message, session).await
    };
    let standby_is_ready = async {
        eventually("the standby", async || standby_health.is_ready().then_some(())).await;
    };
    let standby = async {
        is_stuck.notified().await;
        let checks = async { assert_walked(&bus.steps(300).await, 100) };
        let standby = consumer.clone().reporting_to(&standby_health);
        standby.run(checks, async |message, session| record(&database, message, session).await).await
    };
    tokio::try_join!(consumer.clone().concurrency(2).run(standby_is_ready, stuck_at_20), standby).unwrap();
}

#[tokio::test]
async fn gaps_and_erasures_pass_a_narrow_subscription_in_their_place() {
    let bus = Bus::new(World::new().await).await;
    let (consumer, _) = bus.consumer(&["Stepped"]).await;
    let gap = message("Gap", "", "gap", json!({ "cause": "historyLost" }));
    let (unwanted, erasure) =
        (message("Merged", "c-1", "update", json!({})), message("Erased", "c-1", "erasure", json!({})));
    bus.send([walks(10, 0..1), vec![unwanted, gap], walks(10, 1..2), vec![erasure]].concat()).await;

    let heard = Mutex::new(Vec::new());
    let handler = async |message: &Message<Heard>, _: &mut ClientSession| {
        let (mut heard, entry) = (heard.lock().unwrap(), (message.id.clone(), format!("{:?}", message.kind)));
        if !heard.contains(&entry) {
            heard.push(entry);
        }
        Ok(())
    };
    let all = eventually("22 messages", async || (heard.lock().unwrap().len() >= 22).then_some(()));
    consumer.run(all, handler).await.unwrap();

    let mut kinds: Vec<String> = heard.into_inner().unwrap().into_iter().map(|(_, kind)| kind).collect();
    kinds.remove(kinds.iter().position(|kind| kind == "Erasure").unwrap());
    kinds.dedup();
    assert_eq!(kinds, ["Event(Stepped { step: 0 })", "Gap", "Event(Stepped { step: 1 })"]);
}

#[tokio::test]
async fn the_welcome_service_reacts_once_through_retries_and_a_kill() {
    let world = World::new().await;
    let [vouchers, activity] =
        ["vouchers", "customer_activity"].map(|name| world.database.collection::<Document>(name));
    // The handler fails after its command has committed, and so sends that command again.
    world.database.create_collection(activity.name()).validator(doc! { "never": true }).await.unwrap();
    let welcome = Running::spawn(world.command("welcome", &[])).ready().await;
    let _publisher = world.start("publish").await;
    let customers = (0..30).map(|number| stamped(doc! { "_id": format!("c-{number}") }, "Registered", 1));
    world.customers().insert_many(customers).await.unwrap();
    eventually("a retry", async || welcome.log().contains("tried again").then_some(())).await;
    world.database.run_command(doc! { "collMod": activity.name(), "validator": {} }).await.unwrap();
    let counted = async |events: i32| activity.count_documents(doc! { "events": events }).await.unwrap();
    eventually("the registrations", async || (counted(1).await == 30).then_some(())).await;
    assert_eq!(vouchers.count_documents(doc! { "lastModifiedBy": "welcome" }).await.unwrap(), 30);
    assert_eq!(vouchers.distinct("customerId", doc! {}).await.unwrap().len(), 30);

    let relocations = async {
        for version in 2..=20 {
            let relocate = doc! { "$set": stamped(doc! {}, "Relocated", version) };
            world.customers().update_many(doc! {}, relocate).await.unwrap();
        }
    };
    let kill = async {
        eventually("work in progress", async || (counted(1).await < 30).then_some(())).await;
        welcome.restart().unwrap();
    };
    tokio::join!(relocations, kill);
    eventually("the relocations", async || (counted(20).await == 30).then_some(())).await;

    // Each customer's last event comes after any duplicate that was still in the queue.
    world.customers().delete_many(doc! {}).await.unwrap();
    eventually("the deletes", async || (counted(21).await == 30).then_some(())).await;
    assert!(welcome.terminate().await.unwrap().success());
}
