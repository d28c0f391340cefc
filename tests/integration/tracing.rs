//! One trace from the HTTP command through the publisher to the consumer.

use std::sync::{Arc, Mutex};

use bson::{Document, doc};
use lastevent_stack::free_port;
use lastevent_tests::{Finished, Running, World, eventually, http};
use serde_json::{Value, json};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

/// Starts an OTLP collector, and returns its address and its spans, each with its `service`.
async fn collector() -> (String, Arc<Mutex<Vec<Value>>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, spans) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let received = spans.clone();
    let receive = async move |axum::Json(export): axum::Json<Value>| {
        let list = |value: &Value| value.as_array().unwrap().clone();
        for process in list(&export["resourceSpans"]) {
            let name = list(&process["resource"]["attributes"]).into_iter().find(|pair| pair["key"] == "service.name");
            for mut span in list(&process["scopeSpans"][0]["spans"]) {
                span["service"] = name.as_ref().unwrap()["value"]["stringValue"].clone();
                received.lock().unwrap().push(span);
            }
        }
        axum::Json(json!({}))
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/v1/traces", axum::routing::post(receive))).into_future(),
    );
    (url, spans)
}

#[tokio::test]
async fn one_trace_runs_from_the_command_to_the_consumers_own_command() {
    let (world, (collector, spans)) = (World::new().await, collector().await);
    let address = format!("127.0.0.1:{}", free_port());
    let start = |program, arguments: &[&str]| {
        let mut command = world.command(program, arguments);
        // With an hour between exports, only the flush at exit can bring the spans.
        command.env(ENDPOINT, &collector).env("OTEL_BSP_SCHEDULE_DELAY", "3600000").env("NO_PROXY", "127.0.0.1");
        Running::spawn(command).ready()
    };
    let processes = tokio::join!(
        start("customers", &["--listen", &address]),
        start("lastevent", &["publish"]),
        start("welcome", &[])
    );

    let register = |id: &str| {
        let place = json!({ "street": "1 Main Street", "city": "Graz", "country": "AT" });
        let input = json!({ "name": "Example Ltd", "email": format!("{id}@example.com"), "address": place });
        http().post(format!("http://{address}/customers/{id}/register")).json(&input)
    };
    let traced = register("traced-customer").header("traceparent", format!("00-{TRACE}-{CALLER}-01"));
    let unsampled = register("quiet-customer").header("traceparent", format!("00-{}-{CALLER}-00", "1".repeat(32)));
    for request in [traced, unsampled, register("plain-customer")] {
        request.send().await.unwrap().error_for_status().unwrap();
    }
    let activity = world.database.collection::<Document>("customer_activity");
    eventually("the reactions", async || (activity.count_documents(doc! {}).await.unwrap() == 3).then_some(())).await;
    for process in <[Running; 3]>::from(processes) {
        assert!(process.terminate().await.unwrap().success());
    }

    let spans = spans.lock().unwrap().clone();
    let child = |parent: &Value, service: &str, name: &str| {
        let is_it =
            |span: &&Value| span["parentSpanId"] == *parent && span["service"] == service && span["name"] == name;
        spans.iter().find(is_it).unwrap_or_else(|| panic!("no {name} under {parent} in {spans:#?}"))
    };
    let traces = [json!(CALLER), json!("")].map(|caller| {
        let command = child(&caller, "customers", "register customers");
        let sent = child(&command["spanId"], "lastevent", &format!("send {}", world.name));
        let processed = child(&command["spanId"], "welcome", &format!("process {}.welcome", world.name));
        let reaction = child(&processed["spanId"], "welcome", "issue vouchers");
        assert!([sent, processed, reaction].iter().all(|span| span["traceId"] == command["traceId"]));
        command["traceId"].clone()
    });
    assert!(traces[0] == TRACE && traces[1] != TRACE);
    assert!(spans.iter().all(|span| traces.contains(&span["traceId"])), "the unsampled request left spans");
    let text = json!(spans).to_string();
    assert!(["Example", "Graz", "example.com", "-customer"].iter().all(|value| !text.contains(value)), "{text}");
}

#[tokio::test]
async fn grpc_is_refused_with_the_fix() {
    let mut command = World::new().await.command("lastevent", &["publish"]);
    command.env(ENDPOINT, collector().await.0).env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    assert!(Finished::run(command).await.failure().contains("http/json"));
}
