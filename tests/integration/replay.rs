//! `lastevent replay` and `lastevent tail`.

use std::process::Stdio;

use bson::doc;
use lastevent::core::Sequence;
use lastevent::core::raw::OwnedValue;
use lastevent::{Event, Operation, Time, Trail};
use lastevent_stack::PATIENCE;
use lastevent_tests::{World, eventually, stamp, stamped};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

/// Registers `c-1` and `c-2`, then relocates them: positions 1 to 4.
async fn register_and_relocate(world: &World<'_>) {
    let customer =
        |id| doc! { "_id": id, "city": "Sofia", "pins": { "door": "4711" }, "cards": [{ "number": "4242" }] };
    world.customers().insert_many(["c-1", "c-2"].map(|id| stamped(customer(id), "Registered", 1))).await.unwrap();
    let registered_by = Time::now();
    eventually("the clock to move", async || (Time::now() > registered_by).then_some(())).await;
    let mut moved = stamped(doc! { "city": "Graz", "pins.safe": "0815", "cards.0.number": "4343" }, "Relocated", 2);
    moved.get_document_mut("lastEvent").unwrap().insert("data", doc! { "number": "4343", "city": "Graz" });
    for id in ["c-1", "c-2"] {
        world.customers().update_one(doc! { "_id": id }, doc! { "$set": &moved }).await.unwrap();
    }
}

async fn recorded_world() -> World<'static> {
    let world = World::new().await;
    let _auditor = world.start("audit").await;
    register_and_relocate(&world).await;
    world.trail(4).await;
    world
}

async fn replay(world: &World<'_>, arguments: &[&str]) -> Value {
    world.run(&[&["replay", "customers", "--json"], arguments].concat()).await.json()
}

fn by_sequence(mut events: Vec<Value>) -> Vec<Value> {
    events.sort_by_key(|event| (event["subject"].to_string(), event["sequence"].to_string()));
    events
}

#[tokio::test]
async fn a_replay_is_the_first_delivery_with_a_mark() {
    let world = World::new().await;
    world.configure("secret = ['/pins', '/cards/*/number']");
    let mut queue = world.queue("#").await;
    let _workers = world.start_workers().await;
    register_and_relocate(&world).await;
    let (first, _) = (queue.take(4).await, world.trail(4).await);

    let report = replay(&world, &[]).await;
    assert_eq!(report["sent"], json!({ "customer.Registered": 2, "customer.Relocated": 2 }));
    let mut again = queue.take(4).await;
    for event in &mut again {
        assert_eq!(event.as_object_mut().unwrap().remove("redelivery"), Some(json!("replay")));
    }
    assert_eq!(by_sequence(again), by_sequence(first));
}

#[tokio::test]
async fn ranges_queues_and_unroutable_messages() {
    let world = recorded_world().await;
    let mut queue = world.queue("customer.Relocated").await;
    let moved_on = Time(*world.trail(4).await[2].get_datetime("recordedOn").unwrap()).to_string();
    for (arguments, expected) in [
        (&["--from", "2", "--to", "3"][..], json!({ "customer.Registered": 1, "customer.Relocated": 1 })),
        (&["--since", &moved_on], json!({ "customer.Relocated": 2 })),
        (&["--until", &moved_on], json!({ "customer.Registered": 2 })),
        (&["--entity", "c-2", "--type", "customer.Relocated"], json!({ "customer.Relocated": 1 })),
        (&["--from", "5"], json!({})),
    ] {
        assert_eq!(replay(&world, &[arguments, &["--dry-run"]].concat()).await["sent"], expected, "{arguments:?}");
    }

    replay(&world, &["--queue", &queue.name, "--to", "1"]).await;
    assert_eq!(queue.next().await["type"], "customer.Registered", "past the bindings, and a dry run sent nothing");
    let partly = world.run(&["replay", "customers", "--json"]).await;
    let report: Value = serde_json::from_str(&partly.stdout).unwrap();
    assert_eq!((partly.code, &report["unroutable"]), (Some(1), &json!({ "customer.Registered": 2 })));
    assert_eq!(report["sent"], json!({ "customer.Relocated": 2 }));

    for (arguments, message) in [
        (&["--queue", "nowhere"][..], r#"--from 1: there is no queue "nowhere""#),
        (&["--entity", "c-9"], r#"has no entity "c-9""#),
        (&["--from", "3", "--to", "2"], "ends before it begins"),
    ] {
        let error = world.run(&[&["replay", "customers"], arguments].concat()).await.failure();
        assert!(error.contains(message), "{error}");
    }
}

#[tokio::test]
async fn todays_choices_apply_to_old_entries() {
    let world = recorded_world().await;
    let mut queue = world.queue("#").await;
    world.configure_collections(
        "[[collection]]\nname = 'customers'\nentity = 'customer'\npublish_fields = ['pins', 'cards']\n\
         publish_types = ['Relocated']\nsecret = ['/pins', '/cards/*/number']",
    );
    assert_eq!(replay(&world, &["--entity", "c-1"]).await["withheld"], 1);
    let data = &queue.next().await["data"];
    assert_eq!(data["state"], json!({ "_id": "c-1", "pins": "***", "cards": [{ "number": "***" }] }));
    assert_eq!(data["event"], json!({ "number": "***", "city": "Graz" }));
    let masked = |path| json!({ "op": "replace", "path": path, "old": "***", "value": "***" });
    let changes = data["changes"].as_array().unwrap();
    assert_eq!(changes.len(), 2);
    assert!(changes.contains(&masked("/pins")) && changes.contains(&masked("/cards/0/number")), "{changes:?}");
}

#[tokio::test]
async fn an_erasure_counts_even_before_its_values_are_removed() {
    let world = recorded_world().await;
    let (mut queue, customers) = (world.queue("#").await, world.config().collections[0].clone());
    let now = lastevent::mongo::cluster_time(&world.database).await.unwrap();
    let (id, sequence) = (OwnedValue::try_from(bson::Bson::from("c-1")).unwrap(), Sequence::after_changes_at(now));
    let erasure = Event::new(&customers.rules.source, id.value(), sequence, Operation::Erasure, now.date());
    let trail = Trail::new(&world.database, &customers);
    trail.append(trail.tip().await.unwrap(), &[&erasure]).await.unwrap();

    assert_eq!(replay(&world, &["--to", "2"]).await["erased"], 1, "the erasure lies outside the range");
    let registered = by_sequence(queue.take(2).await);
    assert_eq!(registered[0]["data"]["omitted"], json!(["event", "changes", "state"]));
    assert!(!registered[0].to_string().contains("Sofia"));
    assert_eq!(registered[1]["data"]["state"]["city"], "Sofia");
    assert_eq!(replay(&world, &["--type", "Upgraded"]).await["sent"], json!({ "customer.Erased": 1 }));
}

/// Starts `lastevent tail`, and returns once it listens. The future gives its exit code and output.
async fn tail(world: &World<'_>, arguments: &[&str]) -> impl Future<Output = (Option<i32>, String)> + use<> {
    let mut command = tokio::process::Command::from(world.command("lastevent", &[&["tail"], arguments].concat()));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut first_line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut first_line).await.unwrap();
    assert!(first_line.starts_with("Waiting for events"), "{first_line}");
    async {
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    }
}

#[tokio::test]
async fn tail_shows_live_events_and_leaves_nothing_behind() {
    const HOSTILE: &str = "\u{1b}[2J\u{9b}2J\nforged";
    let world = World::new().await;
    world.configure("secret = ['/pins']");
    assert!(world.run(&["tail"]).await.failure().contains("lastevent setup"));
    lastevent::mongo::ensure_images(&world.database, "customers").await.unwrap();
    let readable = tail(&world, &["customers", "--entity", "c-2", "--limit", "3"]).await;
    let lines = tail(&world, &["--json", "--type", "customer.Renamed"]).await;

    register_and_relocate(&world).await;
    let mut renamed = stamp("Renamed", 3);
    renamed.extend(doc! { HOSTILE: HOSTILE, "lastModifiedBy": HOSTILE });
    world.customers().update_one(doc! { "_id": "c-2" }, doc! { "$set": renamed }).await.unwrap();
    let (code, text) = readable.await;
    assert_eq!(code, Some(0));
    assert!(text.contains("  customer.Relocated  c-2  v2  by u-17\n"), "{text}");
    assert!(text.contains("\n    /city \"Sofia\" -> \"Graz\"\n"), "{text}");
    assert!(
        !["c-1", "4711", "0815", "\u{1b}", "\u{9b}", "\nforged"].iter().any(|part| text.contains(part)),
        "{text:?}"
    );
    assert_eq!(world.database.list_collection_names().await.unwrap(), ["customers"]);

    world.customers().drop().await.unwrap();
    let (code, text) = lines.await;
    assert_eq!(code, Some(2), "a drop ends it");
    assert!(!text.contains(['\u{1b}', '\u{9b}']));
    let events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["customer.Renamed", "customer.Gap"]);
    assert_eq!(events[0]["data"]["actor"], HOSTILE);
}
