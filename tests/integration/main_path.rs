//! A command becomes a RabbitMQ event and an audit entry.

use bson::doc;
use lastevent_tests::{World, http};
use serde_json::{Value, json};

const TOKEN: &str = "0123456789abcdef0123";

#[tokio::test]
async fn commands_become_events_and_entries() {
    let world = World::new().await;
    world.configure(&format!("[[auth.token]]\nname = 'u-17'\nsecret = '{TOKEN}'\nrights = {{ command = ['*'] }}"));
    let mut queue = world.queue("#").await;
    let _workers = world.start_workers().await;
    let (_service, url) = world.serve("customers", &[]).await;

    let address = |city| json!({ "street": "1 Main Street", "city": city, "country": "AT" });
    let mut command_ids = Vec::new();
    for (command, input) in [
        ("register", json!({ "name": "Example Ltd", "email": "office@example.com", "address": address("Sofia") })),
        ("relocate", json!({ "address": address("Graz") })),
        ("upgrade", json!({})),
        ("close", json!({ "reason": "Merged" })),
    ] {
        let response =
            http().post(format!("{url}/customers/c-1/{command}")).bearer_auth(TOKEN).json(&input).send().await.unwrap();
        let outcome: Value = response.error_for_status().unwrap().json().await.unwrap();
        command_ids.push(outcome["commandId"].clone());
    }

    let (events, trail) = (queue.take(5).await, world.trail(5).await);
    let summary = events.iter().map(|event| {
        json!([event["type"], event["data"]["operation"], event["data"]["version"], event["data"]["commandId"]])
    });
    let expected = [
        json!(["customer.Registered", "insert", 1, command_ids[0]]),
        json!(["customer.Relocated", "update", 2, command_ids[1]]),
        json!(["customer.Upgraded", "update", 3, command_ids[2]]),
        json!(["customer.CreditLimitChanged", "update", 3, command_ids[2]]),
        json!(["customer.Closed", "delete", 4, command_ids[3]]),
    ];
    assert_eq!(summary.collect::<Vec<_>>(), expected);
    assert!(events.is_sorted_by(|earlier, later| earlier["sequence"].as_str() < later["sequence"].as_str()));

    let relocated = &events[1];
    assert_eq!(
        (&relocated["source"], &relocated["subject"]),
        (&json!(format!("/{}/customers", world.name)), &json!("c-1"))
    );
    assert_eq!(relocated["data"]["event"], json!({ "city": "Graz" }));
    assert_eq!(
        relocated["data"]["changes"],
        json!([{ "op": "replace", "path": "/address/city", "old": "Sofia", "value": "Graz" }])
    );
    assert_eq!(events[2]["data"]["changes"], json!([]), "only a command's last event carries the changes");
    assert_eq!(events[3]["data"]["state"]["creditLimit"], "10000");
    assert_eq!(events[4]["data"]["state"], events[3]["data"]["state"], "a delete has the last state");

    assert_eq!(trail.len(), 5);
    for (index, (entry, event)) in trail.iter().zip(&events).enumerate() {
        assert_eq!(entry.get_i64("_id").unwrap(), index as i64 + 1);
        assert_eq!(entry.get_str("eventId").unwrap(), event["id"]);
        assert_eq!((entry.get_str("actor").unwrap(), &event["data"]["actor"]), ("u-17", &json!("u-17")));
    }
    assert_eq!(trail[4].get_str("reason").unwrap(), "Merged");
    assert_eq!(world.customers().count_documents(doc! {}).await.unwrap(), 0);
}
