//! The chart, installed on a real API server, with its pods run as processes.

use std::collections::BTreeMap;

use bson::{Document, doc};
use lastevent_stack::{Mongo, free_port, repository};
use lastevent_tests::{World, shared_rabbit};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{TOKEN, items, register, shows, text};

const ROLES: [&str; 5] = ["audit", "commands", "publish", "queries", "serve"];
const READER_TOKEN: &str = "fedcba9876543210fedc";

#[tokio::test]
async fn the_chart_installs_as_restricted_and_its_pods_carry_a_command_to_the_bus_and_the_trail() {
    let (mongo, rabbit, cluster) = tokio::join!(Mongo::builder().auth().start(), shared_rabbit(), Cluster::start());
    let mongo = mongo.unwrap();
    let world = World::on(&mongo, rabbit).await;
    create_users(&world).await;
    let mut queue = world.queue("#").await;
    for object in prerequisites(&world, &mongo) {
        cluster.create(&object).await.unwrap();
    }
    cluster.kubectl(&["wait", "--for=condition=established", "crd", "--all", "--timeout=2m"]).await.unwrap();
    let mut values = values(&world);
    release(&cluster, "install", &values).await;

    let (before, mut pods) = (deployments(&cluster).await, BTreeMap::new());
    assert_eq!(before.keys().collect::<Vec<_>>(), ROLES);
    // The hook has stored the starting positions, so no worker needs to run yet.
    for role in ["commands", "queries", "serve", "publish", "audit"] {
        let pod = cluster.run(&before[role]).await;
        pod.passes_probes().await;
        if role == "commands" {
            register(&pod.url("http")).await;
        }
        pods.insert(role, pod);
    }
    let event = queue.next().await;
    assert_eq!((&event["type"], &event["data"]["actor"]), (&json!("customer.Registered"), &json!("u-17")));
    assert_eq!(event["data"]["state"], json!({ "_id": "c-1", "name": "Example Ltd" }));
    shows(&(pods["queries"].url("http") + "/customers/c-1"), READER_TOKEN, "Example Ltd").await;
    shows(&(pods["serve"].url("http") + "/v1/customers/entries"), READER_TOKEN, "Registered").await;
    pods["audit"].exec(&["doctor", "--worker", "audit"]).await.success();
    let status = pods["publish"].exec(&["status"]).await;
    assert!(status.stdout.contains("audit/customers"), "{status:?}");
    pods["publish"].exec(&["parked"]).await.success();
    pods["serve"].exec(&["verify", "customers"]).await.success();

    let secrets = |role| pods[role].files[1..].join(" ");
    assert_eq!(
        ROLES.map(secrets),
        [
            "mongodb-uri",
            "mongodb-uri token-0-secret",
            "mongodb-uri rabbitmq-uri",
            "mongodb-uri token-1-secret",
            "mongodb-uri token-1-secret",
        ]
    );
    for pod in pods.values() {
        assert!(pod.process.terminate().await.unwrap().success(), "{}", pod.process.log());
    }

    let mut violating = before["audit"].clone();
    violating["spec"]["template"]["spec"]["securityContext"]["runAsUser"] = json!(0);
    let refusal = cluster.admit(&violating).await.unwrap_err().to_string();
    assert!(refusal.contains(r#"violates PodSecurity "restricted"#), "{refusal}");
    each_role_is_selected_and_fenced(&cluster, &before).await;
    let rules = cluster.get("prometheusrule/lastevent").await.unwrap();
    assert_eq!(rules["spec"]["groups"][0]["rules"][0]["alert"], "LasteventStreamStopped");

    values["rabbitmq"]["exchange"] = json!(format!("{}-new", world.name));
    release(&cluster, "upgrade", &values).await;
    let after = deployments(&cluster).await;
    let is_replaced = |role: &&str| before[*role]["spec"]["template"] != after[*role]["spec"]["template"];
    assert_eq!(ROLES.into_iter().filter(is_replaced).collect::<Vec<_>>(), ["publish"]);
}

fn values(world: &World<'_>) -> Value {
    let token = |name, rights| json!({ "name": name, "secret": { "name": "tokens", "key": name }, "rights": rights });
    let mut values = json!({
        "image": { "repository": "registry.example.com/lastevent" },
        "bindAddress": "127.0.0.1",
        "mongodb": { "database": world.name },
        "rabbitmq": { "exchange": world.name },
        "collections": [{ "name": "customers", "entity": "customer", "publish_fields": ["name"], "partitions": 2 }],
        "auth": { "tokens": [token("u-17", json!({ "command": ["*"] })), token("u-23", json!({ "query": ["*"], "audit": ["*"] }))] },
        "podMonitor": { "enabled": true }, "prometheusRule": { "enabled": true }, "dashboard": { "enabled": true },
    });
    for role in ROLES {
        values[role] = json!({ "enabled": true, "adminPort": free_port() });
    }
    for server in ["serve", "commands", "queries"] {
        values[server]["port"] = json!(free_port());
    }
    values
}

/// A user for each documented role, under the role's name.
async fn create_users(world: &World<'_>) {
    let roles = std::fs::read_to_string(repository().join("deploy/mongodb-roles.json")).unwrap();
    let admin = world.database.client().database("admin");
    for role in serde_json::from_str::<Vec<Document>>(&roles.replace("shop", &world.name)).unwrap() {
        let name = role.get_str("createRole").unwrap().to_owned();
        admin.run_command(role).await.unwrap();
        admin.run_command(doc! { "createUser": &name, "pwd": TOKEN, "roles": [&name] }).await.unwrap();
    }
}

/// The Secrets, and schemaless stand-ins for the Prometheus Operator's kinds.
fn prerequisites(world: &World<'_>, mongo: &Mongo) -> Vec<Value> {
    let secret = |name: &str, data| json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data });
    let uris = |role: &str| {
        let user = format!("lastevent-{}", role.replace("serve", "history"));
        json!({ "mongodb-uri": mongo.uri_as(&user, TOKEN), "rabbitmq-uri": world.rabbit_uri })
    };
    let mut objects = vec![secret("tokens", json!({ "u-17": TOKEN, "u-23": READER_TOKEN }))];
    objects.extend(ROLES.iter().chain(&["setup"]).map(|role| secret(&format!("lastevent-{role}"), uris(role))));
    objects.extend(["PodMonitor", "PrometheusRule"].map(|kind| {
        let (plural, group) = (kind.to_lowercase() + "s", "monitoring.coreos.com");
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.{group}") },
            "spec": {
                "group": group, "scope": "Namespaced", "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
            },
        })
    }));
    objects
}

/// Runs Helm, and the `setup` hook that it waits for.
async fn release(cluster: &Cluster, action: &str, values: &Value) {
    let helm = cluster.helm(action, values);
    let job = helm.wait_for("the hook", async || cluster.get("job/lastevent-setup").await.ok()).await.unwrap();
    let setup = cluster.run(&job).await;
    assert!(setup.process.wait().await.unwrap().success(), "{}", setup.process.log());

    let time = &job["metadata"]["creationTimestamp"];
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({ "type": kind, "status": "True" }));
    let done =
        json!({ "status": { "startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions } });
    let patch = ["patch", "job/lastevent-setup", "--subresource=status", "--type=merge", "--patch", &done.to_string()];
    cluster.kubectl(&patch).await.unwrap();
    assert!(helm.wait().await.unwrap().success() && !helm.log().contains("Warning"), "{}", helm.log());
}

async fn deployments(cluster: &Cluster) -> BTreeMap<String, Value> {
    let list = cluster.get("deployments").await.unwrap();
    items(&list["items"]).map(|deployment| (role_of(deployment).into(), deployment.clone())).collect()
}

fn role_of(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

async fn each_role_is_selected_and_fenced(cluster: &Cluster, deployments: &BTreeMap<String, Value>) {
    let objects = cluster.get("services,poddisruptionbudgets,networkpolicies").await.unwrap();
    assert_eq!(items(&objects["items"]).count(), 3 + 2 * ROLES.len(), "the hook's policy is gone");
    for object in items(&objects["items"]) {
        let (role, spec) = (role_of(object), &object["spec"]);
        let selector = match text(&object["kind"]) {
            "Service" => &spec["selector"],
            "PodDisruptionBudget" => &spec["selector"]["matchLabels"],
            _ => {
                assert_eq!(spec["egress"].to_string().contains("5672"), role == "publish", "{object}");
                assert!(items(&spec["ingress"]).all(|rule| items(&rule["from"]).count() > 0), "{object}");
                &spec["podSelector"]["matchLabels"]
            }
        };
        assert_eq!(selector, &deployments[role]["spec"]["selector"]["matchLabels"]);
    }
}
