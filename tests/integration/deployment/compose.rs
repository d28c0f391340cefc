//! The Compose file, as Compose reads it, with lastevent's services run as processes.

use std::path::Path;

use lastevent_stack::{Process, free_port, repository};
use lastevent_tests::{Finished, World, binary};
use serde_json::Value;

use super::{TOKEN, items, register, shows, text, tool};

#[tokio::test]
async fn the_compose_services_carry_a_command_to_the_bus_and_the_trail() {
    let world = World::new().await;
    let mut compose = tool("docker-compose");
    let no_engine = format!("unix://{}/none", world.folder.path().display());
    compose.env_clear().env("HOME", world.folder.path()).env("DOCKER_HOST", no_engine).env("DEV_TOKEN", TOKEN);
    compose.current_dir(repository().join("deploy/compose")).args(["config", "--format=json"]);
    let services = Finished::run(compose).await.json()["services"].take();
    let build = &services["setup"]["build"];
    assert!(Path::new(text(&build["context"])).join(text(&build["dockerfile"])).is_file());
    for port in services.as_object().unwrap().values().flat_map(|service| items(&service["ports"])) {
        assert_eq!(port["host_ip"], "127.0.0.1");
    }

    let (setup, _) = start(&services["setup"], &world).await;
    assert!(setup.wait().await.unwrap().success(), "{}", setup.log());
    let mut queue = world.queue("#").await;
    let _workers = tokio::join!(start(&services["publish"], &world), start(&services["audit"], &world));
    let (_customers, service_url) = start(&services["customers"], &world).await;
    let (_serve, history_url) = start(&services["serve"], &world).await;
    register(&service_url).await;
    assert_eq!(queue.next().await["type"], "customer.Registered");
    shows(&format!("{history_url}/v1/customers/entries"), TOKEN, "Registered").await;
}

/// Runs a service with the test's servers and a loopback port in place of its own, and gives its URL.
async fn start(service: &Value, world: &World<'_>) -> (Process, String) {
    let (port, published) = (free_port(), &service["ports"][0]["target"]);
    let relocate = |word| text(word).replace(&format!("0.0.0.0:{published}"), &format!("127.0.0.1:{port}"));
    let arguments: Vec<_> = items(&service["command"]).map(relocate).collect();
    assert!(!arguments.concat().contains("0.0.0.0"), "the port that it listens on is not published");

    let config = &service["volumes"][0];
    assert_eq!(config["target"], "/etc/lastevent/lastevent.toml");
    let mut command = binary(service["entrypoint"][0].as_str().unwrap_or("lastevent"));
    command.args(arguments).current_dir(Path::new(text(&config["source"])).parent().unwrap()).env_clear();
    command.envs(service["environment"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    command.env("LASTEVENT_MONGODB__URI", &world.mongo_uri).env("LASTEVENT_MONGODB__DATABASE", &world.name);
    command.env("LASTEVENT_RABBITMQ__URI", &world.rabbit_uri).env("LASTEVENT_RABBITMQ__EXCHANGE", &world.name);
    let process = Process::spawn(command).unwrap();
    if !published.is_null() {
        process.wait_for_port(port).await.unwrap();
    }
    (process, format!("http://127.0.0.1:{port}"))
}
