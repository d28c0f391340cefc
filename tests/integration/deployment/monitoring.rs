//! The alerts, the dashboard and their docs name what the binaries export.

use std::collections::BTreeSet;
use std::process::Command;

use lastevent_stack::{output, repository, wait_for};
use lastevent_tests::{Running, World};
use serde_json::{Value, json};

use super::{TOKEN, items, register, text};

const ALERTS: &str = "deploy/chart/monitoring/alerts.yaml";
const DASHBOARD: &str = "deploy/chart/monitoring/dashboard.json";
const CASES: &str = "tests/alerts/cases.yaml";

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with(prefix) && *word != prefix).map(String::from).collect()
}

async fn promtool(arguments: &[&str]) {
    let mut promtool = Command::new("promtool");
    promtool.current_dir(repository()).args(arguments);
    output(promtool).await.unwrap();
}

#[tokio::test]
async fn every_alert_fires_when_it_should_and_has_a_runbook_entry() {
    promtool(&["test", "rules", CASES]).await;
    let alerts = words(&read(ALERTS), "Lastevent");
    assert_eq!(words(&read(CASES), "Lastevent"), alerts);
    let headings: String =
        read("docs/alerts.md").split_inclusive('\n').filter(|line| line.starts_with("## ")).collect();
    assert_eq!(words(&headings, "Lastevent"), alerts);
}

#[tokio::test]
async fn the_dashboards_queries_are_valid() {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries =
        targets.map(|target| text(&target["expr"]).replace("$__rate_interval", "1m").replace("$__range", "1h"));
    let rules: Vec<_> =
        queries.enumerate().map(|(index, query)| json!({ "record": format!("q{index}"), "expr": query })).collect();
    assert!(!rules.is_empty());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({ "groups": [{ "name": "dashboard", "rules": rules }] }).to_string()).unwrap();
    promtool(&["check", "rules", file.path().to_str().unwrap()]).await;
}

#[tokio::test]
async fn the_binaries_export_exactly_the_documented_metrics_and_log_json() {
    let documented = words(&read("docs/monitoring.md"), "lastevent_");
    for file in [ALERTS, DASHBOARD] {
        let named = words(&read(file), "lastevent_");
        assert!(named.is_subset(&documented), "{file} names {:?}", &named - &documented);
    }

    let world = World::new().await;
    let [key, public, heads] =
        ["key", "public", "heads"].map(|name| world.folder.path().join(name).display().to_string());
    world.run(&["keygen", "--signing-key", &key, "--public-key", &public]).await.success();
    world.configure(&format!(
        "[[auth.token]]\nname = 'u-17'\nsecret = '{TOKEN}'\nrights = {{ command = ['*'] }}\n\
         [proof]\nsigning_key_file = '{key}'\nheads = {{ file = '{heads}', every_seconds = 1 }}"
    ));
    let consumer = Running::spawn(world.command("welcome", &[])).ready().await;
    let [publisher, auditor] = world.start_workers().await;
    let (service, url) = world.serve("customers", &[]).await;
    register(&url).await;
    let (processes, mut exported) = ([publisher, auditor, service, consumer], BTreeSet::new());
    let outcome = wait_for("every metric", async || {
        for process in &processes {
            let (_, page) = process.admin("/metrics").await?;
            let names = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
            exported.extend(names.map(String::from));
        }
        exported.is_superset(&documented).then_some(())
    })
    .await;
    assert_eq!(exported, documented, "{outcome:?}");

    for process in processes {
        process.terminate().await.unwrap();
        let log = process.log();
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let is_complete = |line: &Value| ["timestamp", "level", "message"].iter().all(|key| line[key].is_string());
        assert!(!lines.is_empty() && lines.iter().all(is_complete), "{log}");
    }
}
