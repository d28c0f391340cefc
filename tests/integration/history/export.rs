//! Exports: nothing left out, every digit kept, and nothing for a spreadsheet to run.

use std::collections::HashMap;

use bson::doc;
use lastevent_tests::World;
use serde_json::Value;

use super::{Server, audited, command, seed};

#[tokio::test]
async fn every_entry_has_a_row_and_every_value_stays_as_it_is() {
    let world = audited("").await;
    let fields =
        doc! { "account": 1_234_567_890_123_456_789_i64, "zip": "00420", "note": "=1+1", "name": "Škoda, \"A\"\nB" };
    command(&world, "c-1", 1, fields, doc! { "reason": "@cmd" }).await;
    command(&world, "c-1", 2, doc! {}, doc! {}).await;
    world.customers().delete_one(doc! {}).await.unwrap();
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(3).await;
    world.customers().drop().await.unwrap();
    world.trail(4).await;

    let response = server.request("export?format=csv").send().await.unwrap();
    assert_eq!(response.headers()["content-disposition"], "attachment; filename=\"customers_audit.csv\"");
    let file = response.bytes().await.unwrap();
    assert!(file.starts_with("\u{feff}position,".as_bytes()));
    assert_eq!(world.run(&["export", "customers", "--format", "csv"]).await.success().as_bytes(), file);
    let rows: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(&file[..]).deserialize().map(Result::unwrap).collect();
    let column = |name: &str| rows.iter().map(|row| row[name].as_str()).collect::<Vec<_>>();
    assert_eq!(column("position"), ["1", "1", "1", "1", "1", "2", "3", "4"]);
    let new = |path: &str| &rows.iter().find(|row| row["path"] == path).unwrap()["new"];
    assert_eq!(
        ["/account", "/zip", "/note", "/name"].map(new),
        ["'1234567890123456789", "'00420", "'=1+1", "Škoda, \"A\"\nB"]
    );
    assert_eq!(rows[4]["reason"], "'@cmd");
    assert!(rows[6]["operation"] == "delete" && rows[6]["old"].contains("1234567890123456789"));
    assert!(rows[7]["operation"] == "gap" && rows[7]["event"].contains("dropped"));

    let lines = server.request("export").send().await.unwrap().text().await.unwrap();
    let entries: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Value::from(entries), server.get("entries?order=asc").await["items"]);
    assert!(lines.contains(r#""account":1234567890123456789"#));
}

#[tokio::test]
async fn long_exports_are_whole_and_a_sealed_one_verifies() {
    let world = World::new().await;
    seed(&world, 5000).await;
    let lines = world.run(&["export", "customers", "--path", "/creditLimit"]).await.success();
    let positions =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["position"].as_i64().unwrap());
    assert!(positions.eq((1..=5000).filter(|position| ((position - 1) / 250 + 1) % 4 != 0)));

    let file = world.folder.path().join("sealed.jsonl");
    let sealed = ["export", "customers", "--format", "sealed", "--output", file.to_str().unwrap()];
    let filtered = world.run(&[&sealed[..], &["--actor", "u-1"]].concat()).await.failure();
    assert!(filtered.contains("takes no filters"), "{filtered}");
    world.run(&sealed).await.success();
    assert!(world.run(&sealed).await.failure().contains("Name a new file"));
    assert_eq!(world.run(&["verify", "--export", file.to_str().unwrap(), "--json"]).await.json()["entries"], 5000);
}
