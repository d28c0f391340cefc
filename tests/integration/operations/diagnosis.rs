//! `lastevent status` and `lastevent doctor`.

use lastevent_stack::{Mongo, free_port, repository};
use lastevent_tests::shared_rabbit;
use serde_json::json;

use super::*;

/// The checks with this result, as `check subject`.
fn checks(report: &Value, result: &str) -> Vec<String> {
    let matching = report["checks"].as_array().unwrap().iter().filter(|check| check["result"] == result);
    let name = |check: &Value| format!("{} {}", check["check"].as_str().unwrap(), check["subject"].as_str().unwrap());
    matching.map(|check| name(check).trim().into()).collect()
}

async fn failed(world: &World<'_>) -> Vec<String> {
    let (code, report) = report(world, "doctor").await;
    let failed = checks(&report, "failed");
    assert_eq!(code, i32::from(!failed.is_empty()));
    failed
}

#[tokio::test]
async fn status_shows_healthy_streams_and_then_what_needs_attention() {
    let world = World::new().await;
    let _queue = world.queue("#").await;
    assert_eq!(
        report(&world, "status").await.1["findings"],
        json!(
            ["publish", "audit"]
                .map(|worker| format!("{worker}/customers has no starting position. Run `lastevent setup`."))
        )
    );
    let [publisher, auditor] = world.start_workers().await;
    register(&world.customers(), 0..2).await;
    change(&world.customers(), doc! {}, 2).await;
    tokio::join!(world.caught_up("publish"), world.caught_up("audit"));

    let (code, status) = report(&world, "status").await;
    assert_eq!((code, &status["findings"], &status["parked"]), (0, &json!([]), &json!(0)), "{status:#}");
    let window = status["oplogWindowSeconds"].as_i64().unwrap();
    for (stream, name) in status["streams"].as_array().unwrap().iter().zip(STREAMS) {
        assert!(stream["stream"] == name && stream["owner"].is_string(), "{stream}");
        assert_eq!(stream["lagSeconds"].as_i64().unwrap() + stream["headroomSeconds"].as_i64().unwrap(), window);
    }
    assert!(status["preImageBytes"].as_i64() > Some(0), "{status:#}");
    let headroom =
        r#"lastevent_oplog_headroom_seconds{worker="audit",collection="customers",stream="audit/customers"}"#;
    metric_when(&auditor, headroom, |seconds| seconds > 0.0).await;
    metric_when(&auditor, "lastevent_oplog_window_seconds", |seconds| seconds > 0.0).await;

    terminate([publisher]).await;
    world.customers().insert_many([doc! { "lastEvent": "Touched" }, doc! {}]).await.unwrap();
    let stamps = json!({ "collection": "customers", "sampled": 4, "unstamped": 1, "ambiguous": 1, "ambiguousTypes": ["Touched"] });
    assert_eq!(report(&world, "status").await.1["stamps"], json!([stamps]));
    let table = world.run(&["status"]).await;
    println!("{}", table.stdout);
    assert_eq!(table.code, Some(1));
    for expected in ["running", "unowned", "publish/customers has no owner", "cannot tell two commands apart"] {
        assert!(table.stdout.contains(expected), "{table:#?}");
    }
}

#[tokio::test]
async fn doctor_finds_what_setup_mends_and_changes_nothing() {
    let mut world = World::new().await;
    let broker = format!("broker {}", world.name);
    let before_setup = [
        "images customers",
        "checkpoint publish/customers",
        "checkpoint audit/customers",
        "trail customers_audit",
        &broker,
    ];
    assert_eq!(failed(&world).await, before_setup);
    assert_eq!(failed(&world).await, before_setup);
    assert!(world.database.list_collection_names().await.unwrap().is_empty());
    world.setup().await;
    println!("{}", world.run(&["doctor"]).await.success());

    world.database.collection::<Document>("customers_audit").drop_index("actor").await.unwrap();
    let images_off = doc! { "collMod": "customers", "changeStreamPreAndPostImages": { "enabled": false } };
    world.database.run_command(images_off).await.unwrap();
    assert_eq!(failed(&world).await, ["images customers", "trail customers_audit"]);
    assert!(world.run(&["doctor"]).await.stdout.contains("Fix: Run `lastevent setup`."));
    world.setup().await;
    assert_eq!(failed(&world).await, [""; 0]);

    let connection = world.rabbit.connect().await.unwrap();
    let (channel, exchange) = (connection.create_channel().await.unwrap(), || world.name.as_str().into());
    channel.exchange_delete(exchange(), Default::default()).await.unwrap();
    channel
        .exchange_declare(exchange(), lapin::ExchangeKind::Direct, Default::default(), Default::default())
        .await
        .unwrap();
    assert_eq!(failed(&world).await, [&*broker]);

    let closed_port = free_port();
    world.rabbit_uri = format!("amqp://127.0.0.1:{closed_port}/%2f");
    world.mongo_uri = format!("mongodb://127.0.0.1:{closed_port}/?serverSelectionTimeoutMS=200");
    world.configure("");
    assert_eq!(failed(&world).await, [format!("server {}", world.name), broker]);
}

#[tokio::test]
async fn doctor_names_missing_privileges_and_images_that_expire_early() {
    let mongo = Mongo::builder().auth().start().await.unwrap();
    let mut world = World::on(&mongo, shared_rabbit().await).await;
    world.setup().await;
    let admin = world.database.client().database("admin");
    let expiry = doc! { "changeStreamOptions": { "preAndPostImages": { "expireAfterSeconds": 60 } } };
    admin.run_command(doc! { "setClusterParameter": expiry }).await.unwrap();
    assert_eq!(failed(&world).await, ["image expiry"]);

    for role in ["read", "readWrite"] {
        let user = doc! { "createUser": role, "pwd": "secret", "roles": [{ "role": role, "db": &world.name }] };
        admin.run_command(user).await.unwrap();
    }
    world.mongo_uri = mongo.uri_as("read", "secret");
    world.configure("");
    assert_eq!(failed(&world).await, ["privileges publish", "privileges audit"]);
    assert!(world.run(&["doctor", "--worker=audit"]).await.stdout.contains("insert on customers_audit"));

    let roles = std::fs::read_to_string(repository().join("deploy/mongodb-roles.json")).unwrap();
    for role in serde_json::from_str::<Vec<Document>>(&roles.replace("shop", &world.name)).unwrap() {
        admin.run_command(role).await.unwrap();
    }
    for (job, expected) in [("publish", "image expiry"), ("audit", "image expiry"), ("setup", "privileges publish")] {
        admin
            .run_command(doc! { "createUser": job, "pwd": "secret", "roles": [format!("lastevent-{job}")] })
            .await
            .unwrap();
        world.mongo_uri = mongo.uri_as(job, "secret");
        world.configure("");
        let arguments = ["doctor", "--json", "--worker", job];
        let doctor = world.run(if job == "setup" { &arguments[..2] } else { &arguments }).await;
        let doctor: Value = serde_json::from_str(&doctor.stdout).unwrap();
        assert!(
            checks(&doctor, "ok").contains(&"oplog".into()) && checks(&doctor, "unknown")[0] == expected,
            "{doctor:#}"
        );
        assert!(checks(&doctor, "failed").iter().all(|check| check == "image expiry"), "{doctor:#}");
    }
    assert!(report(&world, "status").await.1["preImageBytes"].is_i64());

    world.mongo_uri = mongo.uri_as("readWrite", "secret");
    world.configure("");
    let (code, doctor) = report(&world, "doctor").await;
    assert_eq!((code, checks(&doctor, "unknown")), (0, vec!["oplog".into(), "image expiry".into()]));
    let status = report(&world, "status").await.1;
    let unknown = [&status["oplogWindowSeconds"], &status["preImageBytes"], &status["streams"][0]["headroomSeconds"]];
    assert_eq!(unknown, [&Value::Null; 3]);
}
