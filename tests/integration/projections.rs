//! Read models: exactly once, from any start, rebuilt beside the old one, and waited for.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bson::{Document, doc};
use customers::summaries;
use futures_util::TryStreamExt;
use lastevent::projection::{Projection, ReadModel, Writes};
use lastevent::stream::{Checkpoints, Health, Notice};
use lastevent::{Event, Operation, Result, Time, Trail};
use lastevent_tests::{Finished, Running, World, eventually, http, stamp, stamped};
use serde_json::{Value, json};
use tokio::sync::oneshot;

const TOKEN: &str = "0123456789abcdef0123";

/// A projection in this process.
struct Started(oneshot::Sender<()>, tokio::task::JoinHandle<Result<()>>);

impl Started {
    async fn new(projection: Projection) -> Self {
        projection.prepare().await.unwrap();
        let (stop, stopped) = oneshot::channel();
        Self(stop, tokio::spawn(projection.run(async { _ = stopped.await })))
    }

    async fn stop(self) {
        drop(self.0);
        self.1.await.unwrap().unwrap();
    }
}

fn count_by_type(event: &Event, writes: &mut Writes) -> Result<()> {
    writes.increment("all", &event.event_type, 1);
    Ok(())
}

fn counting(world: &World<'_>, name: &str) -> Projection {
    Projection::new(&world.database, &world.config().collections[0], name, count_by_type)
}

async fn documents(world: &World<'_>, name: &str) -> Vec<Document> {
    let model = ReadModel::new(&world.database, name).collection();
    model.find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap().try_collect().await.unwrap()
}

/// The counts once the version that readers see has passed every write so far.
async fn counts(world: &World<'_>, name: &str) -> Value {
    let version = ReadModel::new(&world.database, name).version().await.unwrap().unwrap();
    world.caught_up(&format!("{name}.v{version}")).await;
    let mut counts = documents(world, name).await.remove(0);
    counts.remove("_id");
    serde_json::to_value(counts).unwrap()
}

async fn register(world: &World<'_>, ids: Range<i32>) {
    let customers = ids.map(|id| stamped(doc! { "_id": id, "name": "Example Ltd" }, "Registered", 1));
    world.customers().insert_many(customers).await.unwrap();
}

async fn relocate_all(world: &World<'_>, version: i64) {
    world.customers().update_many(doc! {}, doc! { "$set": stamp("Relocated", version) }).await.unwrap();
}

#[tokio::test]
async fn each_event_counts_once_through_a_kill_and_other_partitions() {
    let world = World::new().await;
    let project = async |partitions| {
        Running::spawn(world.command("customers", &["project", "--partitions", partitions])).ready().await
    };
    let shows = async |version: i64| {
        let has_begun = async || {
            let model = documents(&world, summaries::NAME).await;
            model.iter().any(|summary| summary.get_i64("version").unwrap() >= version).then_some(())
        };
        eventually("the read model to move", has_begun).await;
    };
    register(&world, 0..200).await;
    let mut version = 1;
    for partitions in ["1", "3", "2"] {
        let projector = project(partitions).await;
        for _ in 0..4 {
            version += 1;
            relocate_all(&world, version).await;
        }
        shows(version - 3).await;
        if partitions == "3" { projector.kill() } else { _ = projector.terminate().await.unwrap() }
    }
    world.customers().delete_one(doc! { "_id": 0 }).await.unwrap();
    let _projector = project("2").await;
    world.caught_up("customer_summaries.v1").await;

    let model = documents(&world, summaries::NAME).await;
    assert_eq!(model.len(), 199);
    for summary in model {
        assert_eq!((summary.get_i64("version").unwrap(), summary.get_i64("events").unwrap()), (13, 12), "{summary}");
    }
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_is_not_applied_again() {
    // A server has one such fail point, which other tests must not change.
    let mongo = lastevent_stack::Mongo::start().await.unwrap();
    let world = World::on(&mongo, lastevent_tests::shared_rabbit().await).await;
    let admin = world.database.client().database("admin");
    let _running = Started::new(counting(&world, "counts")).await;

    let unconfirmed = doc! { "code": 64, "errmsg": "waiting for replication timed out" };
    let fault = doc! { "failCommands": ["commitTransaction"], "writeConcernError": unconfirmed };
    admin
        .run_command(doc! { "configureFailPoint": "failCommand", "mode": { "times": 2 }, "data": fault })
        .await
        .unwrap();
    register(&world, 0..10).await;
    relocate_all(&world, 2).await;
    assert_eq!(counts(&world, "counts").await, json!({ "Registered": 10, "Relocated": 10 }));
}

#[tokio::test]
async fn starts_anywhere_in_the_trail_and_follows_it() {
    let world = World::new().await;
    let _auditor = world.start("audit").await;
    register(&world, 0..10).await;
    let last_registered = *world.trail(10).await[9].get_datetime("recordedOn").unwrap();
    let later = eventually("the clock to move", async || Some(Time::now()).filter(|now| now.0 > last_registered)).await;
    relocate_all(&world, 2).await;
    world.trail(20).await;

    let all = Started::new(counting(&world, "all").from_position(1).partitions(3)).await;
    let _some = Started::new(counting(&world, "some").from_position(8)).await;
    let _recent = Started::new(counting(&world, "recent").from_time(later)).await;
    relocate_all(&world, 3).await;
    eventually("a first batch", async || documents(&world, "all").await.pop()).await;
    all.stop().await;
    let _all = Started::new(counting(&world, "all").from_position(1).partitions(2)).await;
    relocate_all(&world, 4).await;

    let found = tokio::join!(counts(&world, "all"), counts(&world, "some"), counts(&world, "recent"));
    assert_eq!(found.0, json!({ "Registered": 10, "Relocated": 30 }));
    assert_eq!(found.1, json!({ "Registered": 3, "Relocated": 30 }));
    assert_eq!(found.2, json!({ "Relocated": 30 }));
    let error = counting(&world, "beyond").from_position(99).prepare().await.unwrap_err();
    assert_eq!(error.to_string(), "customers_audit has no position 99. Choose from 1 to 41.");
}

#[tokio::test]
async fn gaps_and_erasures_reach_the_function() {
    let world = World::new().await;
    let (config, checkpoints) = (world.config(), Checkpoints::new(&world.database));
    let _running = Started::new(counting(&world, "counts")).await;
    register(&world, 0..1).await;

    let (customers, now) = (&config.collections[0], lastevent::mongo::cluster_time(&world.database).await.unwrap());
    let id = lastevent::core::raw::OwnedValue::try_from(bson::Bson::Int32(0)).unwrap();
    let sequence = lastevent::core::Sequence::after_changes_at(now);
    let erasure = Event::new(&customers.rules.source, id.value(), sequence, Operation::Erasure, now.date());
    let trail = Trail::new(&world.database, customers);
    trail.append(trail.tip().await.unwrap(), &[&erasure]).await.unwrap();
    checkpoints
        .notify(doc! {}, &Notice::entry(&trail.find(1, doc! { "sort": { "_id": 1 } }).await.unwrap()[0]))
        .await
        .unwrap();
    eventually("the erasure", async || documents(&world, "counts").await.pop()?.get_i64("Erased").ok()).await;

    world.customers().drop().await.unwrap();
    eventually("the stream to stop", async || checkpoints.find(doc! {}).await.ok()?[0].stopped).await;
    register(&world, 5..7).await;
    world.run(&["resync"]).await.success();
    assert_eq!(counts(&world, "counts").await, json!({ "Registered": 1, "Erased": 1, "Gap": 1, "Baseline": 2 }));
}

async fn log_in_with_the_documented_rights(world: &mut World<'_>, mongo: &lastevent_stack::Mongo) {
    lastevent::mongo::ensure_images(&world.database, "customers").await.unwrap();
    let (admin, database) = (world.database.client().database("admin"), &world.name);
    let switch = doc! { "resource": { "db": database, "collection": "counts" }, "actions": ["collMod"] };
    let role =
        doc! { "createRole": "project", "privileges": [switch], "roles": [{ "role": "readWrite", "db": database }] };
    admin.run_command(role).await.unwrap();
    admin.run_command(doc! { "createUser": "project", "pwd": "secret", "roles": ["project"] }).await.unwrap();
    world.database = mongodb::Client::with_uri_str(mongo.uri_as("project", "secret")).await.unwrap().database(database);
}

#[tokio::test]
async fn a_rebuild_takes_over_only_once_it_has_caught_up() {
    let mongo = lastevent_stack::Mongo::builder().auth().start().await.unwrap();
    let mut world = World::on(&mongo, lastevent_tests::shared_rabbit().await).await;
    log_in_with_the_documented_rights(&mut world, &mongo).await;
    let model = ReadModel::new(&world.database, "counts");
    let old = Started::new(counting(&world, "counts")).await;
    register(&world, 0..10).await;

    let (is_mended, health) = (Arc::new(AtomicBool::new(false)), Health::default());
    let mended = is_mended.clone();
    let faulty = move |event: &Event, writes: &mut Writes| match mended.load(Ordering::Relaxed) {
        true => count_by_type(event, writes),
        false => Err(lastevent::Error::stop("not yet", "Mend it")),
    };
    let rebuild = Projection::new(&world.database, &world.config().collections[0], "counts", faulty);
    let _new = Started::new(rebuild.version(2).reporting_to(&health, "new")).await;
    eventually("the fault to show", async || health.problems().into_values().find(|text| text.contains("not yet")))
        .await;
    assert_eq!(counts(&world, "counts").await, json!({ "Registered": 10 }));

    is_mended.store(true, Ordering::Relaxed);
    eventually("the switch", async || model.version().await.unwrap().filter(|version| *version == 2)).await;
    assert_eq!(documents(&world, "counts").await, [doc! { "_id": "all", "Baseline": 10_i64 }]);
    assert_eq!(documents(&world, "counts.v1").await.len(), 1, "a version that still runs is kept");
    old.stop().await;
    let old_version = async || lastevent::mongo::collection_info(&world.database, "counts.v1").await.unwrap();
    eventually("the old version to go", async || old_version().await.is_none().then_some(())).await;
    assert!(Checkpoints::new(&world.database).find(doc! { "worker": "counts.v1" }).await.unwrap().is_empty());
    let error = counting(&world, "counts").prepare().await.unwrap_err();
    assert_eq!(error.cause, "version 2 of counts has replaced version 1");
}

#[tokio::test]
async fn a_read_model_that_cannot_be_right_is_refused() {
    let world = World::new().await;
    let cause = async |projection: Projection| projection.prepare().await.unwrap_err().cause;
    world.database.create_collection("orders").await.unwrap();
    assert_eq!(cause(counting(&world, "orders")).await, "orders exists and is not a read model");
    assert_eq!(cause(counting(&world, "customers")).await, r#"a projection cannot be called "customers""#);

    counting(&world, "dropped").prepare().await.unwrap();
    world.database.collection::<Document>("dropped.v1").drop().await.unwrap();
    assert_eq!(cause(counting(&world, "dropped")).await, "dropped.v1 has a checkpoint but was dropped");
    world.database.collection("forgotten.v1").insert_one(doc! {}).await.unwrap();
    assert_eq!(cause(counting(&world, "forgotten")).await, "forgotten.v1 has documents but no checkpoint");

    let refused = Finished::run(world.command("customers", &["project", "--partitions", "0"])).await;
    assert!(refused.failure().contains("Choose from 1 to 256"));
}

#[tokio::test]
async fn a_query_waits_for_its_command() {
    let world = World::new().await;
    let rights = "{ command = ['*'], query = ['*'] }";
    world.configure(&format!("[[auth.token]]\nname = 'u-17'\nsecret = '{TOKEN}'\nrights = {rights}"));
    let (_service, url) = world.serve("customers", &["--read-from", "read-model"]).await;
    let header = |response: &reqwest::Response, name| response.headers()[name].to_str().unwrap().to_owned();
    let address = |city: &str| json!({ "street": "1 Main Street", "city": city, "country": "AT" });
    let command = |name: &str| http().post(format!("{url}/customers/c.1/{name}")).bearer_auth(TOKEN);
    let query = async |path: &str, token: &str, seconds: u32| {
        let request = http().get(format!("{url}/customers{path}")).bearer_auth(TOKEN);
        request.header("consistency-token", token).header("prefer", format!("wait={seconds}")).send().await.unwrap()
    };

    let input = json!({ "name": "Example Ltd", "email": "office@example.com", "address": address("Sofia") });
    let mut token = header(&command("register").json(&input).send().await.unwrap(), "consistency-token");
    let behind = query("/c.1", &token, 1).await;
    assert_eq!(behind.status(), 503);
    assert_eq!(behind.json::<Value>().await.unwrap()["type"], "urn:lastevent:problem:read-model-behind");
    assert_eq!(query("/c.1", "yesterday", 1).await.status(), 400);

    let _projector = Running::spawn(world.command("customers", &["project", "--partitions", "2"])).ready().await;
    world.caught_up("customer_summaries.v1").await;
    for version in 2..12 {
        let etag = header(&query("/c.1", &token, 60).await, "etag");
        let city = format!("Graz{version}");
        let relocate = command("relocate").header("if-match", etag).json(&json!({ "address": address(&city) }));
        token = header(&relocate.send().await.unwrap().error_for_status().unwrap(), "consistency-token");
        let page: Value = query(&format!("?city={city}"), &token, 60).await.json().await.unwrap();
        assert_eq!(page["items"][0]["version"], version);
    }
    let streams = Checkpoints::new(&world.database).find(doc! {}).await.unwrap();
    let noted = streams.iter().flat_map(|stream| stream.progress.note.as_ref().unwrap().get_array("commands").unwrap());
    assert_eq!(noted.filter(|id| token.contains(id.as_str().unwrap())).count(), 1, "the wait needs no later write");

    let unknown = http().get(format!("{url}/customers/c-2")).bearer_auth(TOKEN).send().await.unwrap();
    let known = http().get(format!("{url}/customers/c.1")).bearer_auth(TOKEN).send().await.unwrap();
    assert_eq!((unknown.status().as_u16(), known.status().as_u16()), (404, 200));
    assert_eq!(known.json::<Value>().await.unwrap()["state"]["creditLimit"], "0");
    assert_eq!(documents(&world, summaries::NAME).await[0].get_i64("events").unwrap(), 10);
}
