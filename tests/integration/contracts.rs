//! What consumers in other languages rely on: the AsyncAPI document, CloudEvents and JSON Patch.

use std::process::Command;

use bson::{Document, doc};
use lastevent_stack::{Process, output, repository};
use lastevent_tests::{Running, World, http};
use serde_json::{Value, json};

const EVENTS_OF_A_LIFE: usize = 7;

/// Takes a customer through five commands and one write from a shell.
async fn live_a_life(world: &World<'_>) -> Running {
    let publisher = world.start("publish").await;
    let (_service, url) = world.serve("customers", &[]).await;
    let send = async |command: &str, input: Value| {
        let response = http().post(format!("{url}/customers/c-1/{command}")).json(&input).send().await.unwrap();
        response.error_for_status().unwrap();
    };
    let address = |city| json!({ "street": "1 Main Street", "city": city, "country": "AT" });
    send("register", json!({ "name": "Example Ltd", "email": "office@example.com", "address": address("Sofia") }))
        .await;
    send("relocate", json!({ "address": address("Graz"), "effectiveOn": "2027-01-01T00:00:00Z" })).await;
    send("upgrade", json!({})).await;
    let by_hand: Document = doc! { "$set": { "tags": ["a/b", { "c~d": 1 }] } };
    world.customers().update_one(doc! {}, by_hand).await.unwrap();
    send("change-email", json!({ "email": "desk@example.com" })).await;
    send("close", json!({ "reason": "Merged" })).await;
    publisher
}

/// For each message, the names of the document's messages that it fits. The document must be valid.
async fn fits(world: &World<'_>, document: &Value, messages: &[Value]) -> Vec<Vec<String>> {
    let input = world.folder.path().join("asyncapi.json");
    std::fs::write(&input, json!({ "document": document, "messages": messages }).to_string()).unwrap();
    let mut node = Command::new(repository().join(".tools/node/bin/node"));
    node.arg(repository().join("tests/asyncapi/check.mjs")).arg(input);
    serde_json::from_str(&output(node).await.unwrap()).unwrap()
}

async fn typed_document(world: &World<'_>) -> Value {
    serde_json::from_str(&output(world.command("customers", &["--asyncapi"])).await.unwrap()).unwrap()
}

fn own_types(messages: &[Value]) -> Vec<Vec<String>> {
    messages.iter().map(|message| vec![message["type"].as_str().unwrap().to_owned()]).collect()
}

#[tokio::test]
async fn real_messages_fit_the_generated_schemas_and_wrong_ones_do_not() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    let _publisher = live_a_life(&world).await;
    let mut real = queue.take(EVENTS_OF_A_LIFE).await;
    world.customers().drop().await.unwrap();
    real.push(queue.next().await);
    assert_eq!(real[EVENTS_OF_A_LIFE]["type"], "customer.Gap");

    let spoilt = |pointer: &str, value: Value| {
        let mut relocated = real[1].clone();
        *relocated.pointer_mut(pointer).unwrap() = value;
        relocated
    };
    let wrong = [
        spoilt("/data/event/city", json!(8010)),
        spoilt("/data/state/tier", json!("golden")),
        spoilt("/data/changes/0/op", json!("move")),
    ];
    let found = fits(&world, &typed_document(&world).await, &[&real[..], &wrong].concat()).await;
    assert_eq!(found, [own_types(&real), vec![Vec::new(); wrong.len()]].concat());

    let envelope = world.run(&["asyncapi"]).await.json();
    let found = fits(&world, &envelope, &[&real[..], &wrong[2..]].concat()).await;
    let fit_any_type = found.iter().map(|names| names.contains(&"customer.{type}".into()));
    assert_eq!(fit_any_type.collect::<Vec<_>>(), [vec![true; real.len()], vec![false]].concat());
}

#[tokio::test]
async fn the_schemas_follow_the_choice_of_fields_types_and_secrets() {
    let world = World::new().await;
    world.configure_collections(
        "[[collection]]\nname = 'customers'\nentity = 'customer'\nsecret = ['/tier', '/limit']\n\
         publish_fields = ['tier', '/address/city', 'creditLimit']\npublish_types = ['Relocated', 'CreditLimitChanged']",
    );
    let mut queue = world.queue("#").await;
    let _publisher = live_a_life(&world).await;
    let (document, real) = (typed_document(&world).await, queue.take(2).await);
    assert_eq!(fits(&world, &document, &real).await, own_types(&real));

    let channels: Vec<_> =
        document["channels"].as_object().unwrap().values().map(|channel| &channel["address"]).collect();
    assert_eq!(channels, ["customer.Relocated", "customer.CreditLimitChanged", "customer.Gap", "customer.Erased"]);
    assert!(!document.to_string().contains("email"), "an unpublished field is in {document}");
}

#[tokio::test]
async fn the_python_consumer_rebuilds_each_state_from_the_patches() {
    let world = World::new().await;
    let mut queue = world.queue("#").await;
    let mut python = Command::new(repository().join(".tools/python/bin/python"));
    python.arg(repository().join("examples/python/consumer.py")).args([&world.rabbit_uri, &world.name, &world.name]);
    let consumer = Process::spawn(python).unwrap();
    consumer.wait_for("its queue", async || consumer.log().contains("listening").then_some(())).await.unwrap();
    let _publisher = live_a_life(&world).await;

    let lines = async || {
        let lines: Vec<Value> = consumer.log().lines().flat_map(serde_json::from_str).collect();
        (lines.len() == EVENTS_OF_A_LIFE).then_some(lines)
    };
    let (lines, events) = (consumer.wait_for("every event", lines).await.unwrap(), queue.take(EVENTS_OF_A_LIFE).await);
    let mut states: Vec<_> = events.iter().map(|event| &event["data"]["state"]).collect();
    // The upgrade's first event has no patch yet, and the last event is the delete.
    (states[2], states[6]) = (states[1], &Value::Null);
    assert_eq!(lines.iter().map(|line| &line["copy"]).collect::<Vec<_>>(), states);
    assert!(lines.iter().map(|line| &line["type"]).eq(events.iter().map(|event| &event["type"])));
}
