//! Events that no queue is bound for.

use serde_json::json;

use super::*;

/// Every third entity gets a type that nobody subscribes to.
async fn write_mixed(world: &World<'_>, count: i32) {
    let event_type = |id| if id % 3 == 0 { "Unwanted" } else { "Registered" };
    world.customers().insert_many((0..count).map(|id| stamped(doc! { "_id": id }, event_type(id), 1))).await.unwrap();
}

fn subjects(events: &[Value]) -> Vec<i32> {
    let mut ids: Vec<_> = events.iter().map(|event| event["subject"].as_str().unwrap().parse().unwrap()).collect();
    ids.sort_unstable();
    ids
}

async fn parked(world: &World<'_>, arguments: &[&str]) -> Value {
    world.run(&[&["parked", "--json", "--limit=1000"], arguments].concat()).await.json()
}

#[tokio::test]
async fn each_batch_of_a_backlog_parks_its_own_events() {
    let world = World::new().await;
    let mut bound = world.queue("customer.Registered").await;
    world.setup().await;
    write_mixed(&world, 6000).await;
    let _publisher = world.start("publish").await;
    world.caught_up("publish").await;

    assert_eq!(subjects(&bound.take(4000).await), Vec::from_iter((0..6000).filter(|id| id % 3 != 0)));
    assert_eq!(report(&world, "status").await.1["parked"], 2000);
}

#[tokio::test]
async fn b12_exactly_the_unbound_events_are_parked_and_can_be_retried_or_discarded() {
    let world = World::new().await;
    let mut bound = world.queue("customer.Registered").await;
    world.setup().await;
    write_mixed(&world, 900).await;
    let publisher = world.start("publish").await;
    world.caught_up("publish").await;

    assert_eq!(subjects(&bound.take(600).await), Vec::from_iter((0..900).filter(|id| id % 3 != 0)));
    let listed = parked(&world, &[]).await;
    assert_eq!(subjects(listed.as_array().unwrap()), Vec::from_iter((0..900).step_by(3)));
    assert!(listed[0]["reason"].as_str().unwrap().contains("no queue is bound"));
    let (code, status) = report(&world, "status").await;
    let unwanted = json!([{ "collection": "customers", "type": "customer.Unwanted", "parked": 300, "dropped": 0 }]);
    assert_eq!((code, &status["parked"], &status["unsubscribed"]), (1, &json!(300), &unwanted));
    terminate([publisher]).await;
    let publisher = world.start("publish").await;
    metric_when(&publisher, r#"lastevent_parked_events{collection="customers"}"#, |count| count == 300.0).await;

    assert_eq!(parked(&world, &["retry"]).await, json!({ "sent": 0, "parked": 300 }));
    assert!(world.run(&["parked", "discard"]).await.failure().contains("--all"));
    assert_eq!(
        parked(&world, &["discard", "--id", listed[0]["id"].as_str().unwrap()]).await,
        json!({ "discarded": 1 })
    );

    let mut late = world.queue("customer.Unwanted").await;
    assert_eq!(parked(&world, &["retry", "--type=customer.Unwanted"]).await, json!({ "sent": 299, "parked": 0 }));
    let retried = late.take(299).await;
    assert_eq!(subjects(&retried), subjects(&listed.as_array().unwrap()[1..]));
    assert!(retried.iter().all(|event| event["redelivery"] == "parked"));
    assert_eq!(parked(&world, &[]).await, json!([]));
}

#[tokio::test]
async fn a_retry_obeys_the_config_of_its_own_day() {
    let world = World::new().await;
    let _publisher = world.start("publish").await;
    let customer = |id| doc! { "_id": id, "name": "Example", "pin": "4711", "notes": "x".repeat(9_000_000) };
    world
        .customers()
        .insert_many([stamped(customer(0), "Registered", 1), stamped(customer(1), "Unwanted", 1)])
        .await
        .unwrap();
    world.caught_up("publish").await;

    world.configure_collections("[[collection]]\nname = 'orders'\nentity = 'order'");
    assert_eq!(parked(&world, &["retry"]).await, json!({ "sent": 0, "parked": 2 }));

    let stricter = "publish_fields = ['name', 'pin']\nsecret = ['/pin']\npublish_types = ['Registered']";
    world.configure_collections(&format!("[[collection]]\nname = 'customers'\nentity = 'customer'\n{stricter}"));
    let mut queue = world.queue("#").await;
    assert_eq!(parked(&world, &["retry"]).await, json!({ "sent": 1, "parked": 1 }));
    let data = &queue.next().await["data"];
    assert_eq!(data["state"], json!({ "_id": 0, "name": "Example", "pin": "***" }));
    assert!(!data.to_string().contains("4711") && !data.to_string().contains("xxx"));
    assert_eq!(parked(&world, &[]).await[0]["type"], "customer.Unwanted");
}

#[tokio::test]
async fn dropping_is_counted_and_spares_gaps() {
    let world = World::new().await;
    world.configure("unroutable = 'drop'");
    let mut bound = world.queue("customer.Registered").await;
    let publisher = world.start("publish").await;
    write_mixed(&world, 9).await;
    bound.take(6).await;
    world.customers().drop().await.unwrap();
    stream_when(&world, "publish/customers", "stopped", |stream| stream.stopped.is_some()).await;

    let expected = json!([
        { "collection": "customers", "type": "customer.Gap", "parked": 1, "dropped": 0 },
        { "collection": "customers", "type": "customer.Unwanted", "parked": 0, "dropped": 3 },
    ]);
    assert_eq!(report(&world, "status").await.1["unsubscribed"], expected);
    metric_when(&publisher, "lastevent_dropped_total", |count| count == 3.0).await;
}
