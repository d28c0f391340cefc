//! Heads, `verify`, `erase` and `prune`, through the binary.

mod erasure;
mod heads;
mod live;
mod pruning;
mod tampering;

use bson::{Document, RawDocumentBuf, doc};
use futures_util::TryStreamExt;
use lastevent::Trail;
use lastevent::core::entry::VALUE_FIELDS;
use lastevent::core::raw::Value as RawValue;
use lastevent::trail::Tip;
use lastevent_tests::{Finished, World, binary, stamped};
use mongodb::Collection;
use serde_json::Value;

/// Too large for an entry, which holds it as both a change and the state.
const LARGE_BYTES: usize = 8_200_000;

fn path(world: &World<'_>, name: &str) -> String {
    world.folder.path().join(name).display().to_string()
}

/// Runs `lastevent` in the world's folder, with no config.
async fn run_without_config(world: &World<'_>, arguments: &[&str]) -> Finished {
    let mut command = binary("lastevent");
    command.args(arguments).args(["--config", "absent.toml"]).current_dir(world.folder.path());
    Finished::run(command).await
}

/// Makes a key pair, and returns the config section that names it.
async fn keygen(world: &World<'_>) -> String {
    let (private, public) = (path(world, "signing-key.pem"), path(world, "public-key.pem"));
    run_without_config(world, &["keygen", "--signing-key", &private, "--public-key", &public]).await.success()
}

/// Saves a signed head, and returns its file.
async fn save_head(world: &World<'_>, name: &str) -> String {
    std::fs::write(path(world, name), world.run(&["head", "customers"]).await.success()).unwrap();
    path(world, name)
}

/// The report, checked against the exit code.
fn report_of(finished: Finished) -> Value {
    let report: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:#?}"));
    assert_eq!(finished.code, Some(if report["ok"] == true { 0 } else { 1 }), "{finished:#?}");
    report
}

async fn verify(world: &World<'_>, options: &[&str]) -> Value {
    report_of(world.run(&[&["verify", "customers", "--json"], options].concat()).await)
}

async fn verify_green(world: &World<'_>, options: &[&str]) -> Value {
    let report = verify(world, options).await;
    assert_eq!(report["ok"], true, "{report:#}");
    report
}

/// The kind and position of the first finding.
fn first_finding(report: &Value) -> (&str, i64) {
    let finding = &report["findings"][0];
    (finding["kind"].as_str().unwrap_or("none"), finding["position"].as_i64().unwrap_or(0))
}

/// Writes the trail as a sealed export, and returns the file.
async fn export(world: &World<'_>) -> String {
    let (mut lines, mut pages) = (Vec::new(), trail(world).scan(0, doc! {}));
    while let Some(page) = pages.try_next().await.unwrap() {
        page.iter().for_each(|entry| lastevent_auditor::export::write_line(&mut lines, entry));
    }
    std::fs::write(path(world, "export.jsonl"), lines).unwrap();
    path(world, "export.jsonl")
}

async fn verify_offline(world: &World<'_>, export: &str, options: &[&str]) -> Value {
    report_of(run_without_config(world, &[&["verify", "--export", export, "--json"], options].concat()).await)
}

fn trail(world: &World<'_>) -> Trail {
    Trail::new(&world.database, world.config().collection("customers").unwrap())
}

fn entries(world: &World<'_>) -> Collection<Document> {
    lastevent::mongo::durable(&world.database, "customers_audit")
}

async fn stored_entries(world: &World<'_>) -> Vec<RawDocumentBuf> {
    trail(world).entries().find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap().try_collect().await.unwrap()
}

async fn put_back(world: &World<'_>, stored: &[RawDocumentBuf]) {
    entries(world).delete_many(doc! {}).await.unwrap();
    trail(world).entries().insert_many(stored).await.unwrap();
}

/// Seals an entry again with another actor, as anyone who knows the format can. Returns its new hash.
async fn reseal(world: &World<'_>, stored: &RawDocumentBuf, previous: Option<[u8; 32]>) -> [u8; 32] {
    let (trail, mut entry) = (trail(world), trail(world).read(stored).unwrap());
    entry.event.actor = Some("u-99".into());
    entries(world).delete_one(doc! { "_id": entry.position }).await.unwrap();
    let before = Tip { position: entry.position - 1, hash: previous.unwrap_or(entry.seal.previous) };
    trail.append(before, &[&entry.event]).await.unwrap().hash
}

fn strip_values() -> Document {
    doc! { "$unset": VALUE_FIELDS.iter().chain(&["seal.salt"]).map(|field| (field.to_string(), "".into())).collect::<Document>() }
}

/// Writes a version of a customer.
async fn write(world: &World<'_>, id: impl Into<bson::Bson>, version: i64, name: &str) {
    let document = stamped(doc! { "name": name }, "Named", version);
    world.customers().replace_one(doc! { "_id": id.into() }, document).upsert(true).await.unwrap();
}

async fn delete(world: &World<'_>, id: impl Into<bson::Bson>) {
    assert_eq!(world.customers().delete_one(doc! { "_id": id.into() }).await.unwrap().deleted_count, 1);
}

/// Runs the audit worker until the trail has `count` entries.
async fn audit(world: &World<'_>, count: usize) {
    let worker = world.start("audit").await;
    world.trail(count).await;
    worker.terminate().await.unwrap();
}

/// The collections in which any document holds `text`.
async fn holders(world: &World<'_>, text: &str) -> Vec<String> {
    let mut holders = Vec::new();
    for name in world.database.list_collection_names().await.unwrap() {
        let documents = world.database.collection::<RawDocumentBuf>(&name).find(doc! {}).await.unwrap();
        let documents: Vec<_> = documents.try_collect().await.unwrap();
        if documents.iter().any(|document| String::from_utf8_lossy(RawValue::from(document).bytes).contains(text)) {
            holders.push(name);
        }
    }
    holders.sort();
    holders
}

/// Runs a command that loses MongoDB after `writes` of its writes. The server must be the test's own.
async fn run_interrupted(world: &World<'_>, writes: i32, arguments: &[&str]) -> Finished {
    let admin = world.database.client().database("admin");
    let data = doc! { "failCommands": ["insert", "update", "delete"], "closeConnection": true, "appName": "lastevent" };
    admin
        .run_command(doc! { "configureFailPoint": "failCommand", "mode": { "skip": writes }, "data": data })
        .await
        .unwrap();
    let finished = world.run(arguments).await;
    admin.run_command(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await.unwrap();
    finished
}
