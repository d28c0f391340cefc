//! The chart, the Compose file and the monitoring files, against the real binaries.

mod chart;
mod cluster;
mod compose;
mod monitoring;
mod values;

use std::process::Command;

use lastevent_stack::repository;
use lastevent_tests::{eventually, http};
use serde_json::{Value, json};

const TOKEN: &str = "0123456789abcdef0123";

/// A program that `deploy/test-tools.sh` installs.
fn tool(name: &str) -> Command {
    let path = repository().join(".tools/kubernetes/bin").join(name);
    assert!(path.is_file(), "{name} is missing: run deploy/test-tools.sh");
    Command::new(path)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Registers `c-1` with the reference service.
async fn register(service_url: &str) {
    let address = json!({ "street": "1 Main Street", "city": "Graz", "country": "AT" });
    let input = json!({ "name": "Example Ltd", "email": "office@example.com", "address": address });
    let request = http().post(format!("{service_url}/customers/c-1/register")).bearer_auth(TOKEN).json(&input);
    request.send().await.unwrap().error_for_status().unwrap();
}

/// Waits until `url` shows `expected` to the holder of `token`, and checks that it needs one.
async fn shows(url: &str, token: &str, expected: &str) {
    let client = http();
    eventually(&format!("{url} to show {expected}"), async || {
        client.get(url).bearer_auth(token).send().await.ok()?.text().await.ok().filter(|body| body.contains(expected))
    })
    .await;
    assert_eq!(client.get(url).send().await.unwrap().status(), 401);
}
