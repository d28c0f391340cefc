//! DuckDB finds each event once, through a lost checkpoint write, and no erased value.

use std::process::Command;

use lastevent::bson::doc;
use lastevent::stream::Checkpoints;
use lastevent_tests::{Finished, Running, World, stamp, stamped};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn each_event_is_one_row_and_erasure_reaches_the_files() {
    let world = World::new().await;
    let folder = world.folder.path().join("events");
    let command = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_analytics"));
        command.arg(&folder).arg("--config").arg(world.config_path());
        command
    };
    let query = async |sql: Option<&str>| {
        let mut command = Command::new(format!("{HERE}/../../.tools/python/bin/python"));
        command.arg(format!("{HERE}/query.py")).arg(&folder).args(sql);
        Finished::run(command).await.success()
    };
    let _auditor = world.start("audit").await;
    let customer = |id| stamped(doc! { "_id": format!("c-{id}"), "address": { "city": "Sofia" } }, "Registered", 1);
    world.customers().insert_many((0..6000).map(customer)).await.unwrap();
    let analytics = Running::spawn(command()).ready().await;
    world.caught_up("analytics").await;
    assert!(Finished::run(command()).await.failure().contains("a folder of its own"));

    let (checkpoints, ours) = (world.database.collection(Checkpoints::COLLECTION), doc! { "worker": "analytics" });
    let earlier: lastevent::bson::Document = checkpoints.find_one(ours.clone()).await.unwrap().unwrap();
    let mut moved = stamp("Relocated", 2);
    moved.insert("address.city", "Graz");
    world.customers().update_many(doc! {}, doc! { "$set": moved }).await.unwrap();
    world.caught_up("analytics").await;
    analytics.terminate().await.unwrap();
    // As after a crash: the files, now two, are ahead of the checkpoint.
    checkpoints.replace_one(ours, earlier).await.unwrap();
    let _analytics = Running::spawn(command()).ready().await;
    world.caught_up("analytics").await;

    world.customers().delete_one(doc! { "_id": "c-7" }).await.unwrap();
    world.run(&["erase", "customers", "c-7", "--reason", "Asked to"]).await.success();
    world.caught_up("analytics").await;
    let by_type = "SELECT type, city, count(*), count(DISTINCT event_id) FROM events GROUP BY ALL ORDER BY ALL";
    let expected = [
        r#"["Deleted", null, 1, 1]"#,
        r#"["Erased", null, 1, 1]"#,
        r#"["Registered", "Sofia", 5999, 5999]"#,
        r#"["Registered", null, 1, 1]"#,
        r#"["Relocated", "Graz", 5999, 5999]"#,
        r#"["Relocated", null, 1, 1]"#,
    ];
    assert_eq!(query(Some(by_type)).await.lines().collect::<Vec<_>>(), expected);
    assert!(query(None).await.contains(r#""Erased", 1, 1]"#));
}
