//! A mistake in the set-up gets one message with its cause and its fix.

use lastevent::Config;
use lastevent_stack::Mongo;
use lastevent_tests::{Finished, World, shared_rabbit};

#[tokio::test]
async fn a_standalone_server_is_named_as_such() {
    let mongo = Mongo::builder().standalone().start().await.unwrap();
    let mut world = World::on(&mongo, shared_rabbit().await).await;
    for query in ["", "?replicaSet=rs0"] {
        world.mongo_uri = format!("mongodb://127.0.0.1:{}/{query}", mongo.port());
        world.configure("");
        for command in ["setup", "publish", "audit"] {
            let message = world.run(&[command]).await.failure();
            assert!(
                message.contains("standalone") && message.contains("--replSet") && message.lines().count() == 1,
                "{message}"
            );
        }
    }
}

#[tokio::test]
async fn a_worker_that_ends_while_it_connects_to_the_broker_says_only_why() {
    let mongo = Mongo::builder().standalone().start().await.unwrap();
    let mut world = World::on(&mongo, shared_rabbit().await).await;
    // With its one place taken, this listener leaves the next caller connecting.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let busy_broker = socket.listen(0).unwrap();
    let address = busy_broker.local_addr().unwrap();
    let _first_caller = tokio::net::TcpStream::connect(address).await.unwrap();
    world.rabbit_uri = format!("amqp://{address}/%2f");
    world.configure("");
    // The client's thread races the end of the process, so one try proves little.
    for _ in 0..10 {
        let message = world.run(&["publish"]).await.failure();
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}

#[tokio::test]
async fn a_wrong_broker_password_ends_the_publisher() {
    let mut world = World::new().await;
    world.rabbit_uri = format!("amqp://guest:hush@127.0.0.1:{}/%2f", world.rabbit.port());
    world.configure("");
    for command in ["setup", "publish"] {
        let message = world.run(&[command]).await.failure();
        assert!(message.contains("the password") && !message.contains("hush"), "{message}");
    }
}

#[tokio::test]
async fn a_wrong_database_login_ends_a_server_before_it_is_ready() {
    let mut world = World::new().await;
    world.mongo_uri = world.mongo_uri.replace("://", "://nobody:hush@");
    world.configure("");
    for (program, role) in [("lastevent", "serve"), ("customers", "queries")] {
        let message = Finished::run(world.command(program, &[role, "--listen=127.0.0.1:0"])).await.failure();
        assert!(message.contains("refused the login") && !message.contains("hush"), "{message}");
    }
}

#[tokio::test]
async fn nothing_is_published_until_the_owner_has_chosen_the_fields() {
    let world = World::new().await;
    world.configure_collections("[[collection]]\nname = 'customers'");
    assert!(world.run(&["publish"]).await.failure().contains("publish_fields"));
}

#[tokio::test]
async fn the_environment_overrides_keys_and_kubernetes_variables_are_ignored() {
    let world = World::new().await;
    let mut setup = world.command("lastevent", &["setup"]);
    setup.envs([
        ("LASTEVENT_PORT", "tcp://127.0.0.1:80"),
        ("LASTEVENT_COLLECTION__0__TRAIL", "history"),
        ("LASTEVENT_COLLECTION__0__PUBLISH", "false"),
    ]);
    let table = Finished::run(setup).await.success();
    assert!(table.lines().any(|line| line.split_whitespace().eq(["customers", "no", "history"])), "{table}");

    let mut mistyped = world.command("lastevent", &["setup"]);
    mistyped.env("LASTEVENT_MONGODB__URL", "mongodb://u:hush@127.0.0.1");
    let message = Finished::run(mistyped).await.failure();
    assert!(message.contains("url") && !message.contains("hush"), "{message}");
}

#[test]
fn a_faulty_config_names_the_fault_and_never_a_password() {
    let start = "[mongodb]\nuri = 'mongodb://u:hush@127.0.0.1'\ndatabase = 'shop'\n";
    let collection = |keys| format!("{start}[[collection]]\nname = 'customers'\n{keys}");
    for (text, expected) in [
        (collection("secrets = ['/a']"), "unknown field `secrets`"),
        (collection("secret = ['passwordHash']"), "start it with /"),
        (collection("secret = ['/_id']"), "cannot be secret"),
        (collection("secret = ['/card.number']"), "separate keys with /"),
        (collection("publish_fields = ['address.city']"), "separate keys with /"),
        (collection("partitions = 'many'"), "`collection[0].partitions`"),
        (collection("partitions = 0"), "from 1 to 256"),
        (collection("[[collection]]\nname = 'customers_audit'"), "named twice"),
        ("[mongodb]\nuri = mongodb://u:hush@127.0.0.1".into(), "line 2"),
        ("[mongodb]\nuri = 'mongodb://u:hush@127.0.0.1'".into(), "database"),
        ("mongodb = 'mongodb://u:hush@127.0.0.1'".into(), "mongodb"),
    ] {
        let message = Config::parse(&text).unwrap_err().to_string();
        assert!(message.contains(expected) && !message.contains("hush") && !message.contains('\n'), "{message}");
    }
    let as_windows_saves_it = format!("\u{feff}{}", collection("").replace('\n', "\r\n"));
    assert_eq!(Config::parse(&as_windows_saves_it).unwrap().collections[0].trail, "customers_audit");
}
