//! Every job over TLS with a private CA, as a user that has only the documented privileges.

use std::path::Path;
use std::process::Command;

use bson::{Document, doc};
use lastevent_stack::{Mongo, Rabbit, free_port, output, repository, scratch_dir, tool};
use lastevent_tests::{Finished, Running, World, http};
use serde_json::json;

const PASSWORD: &str = "hush@:/hush";

/// For `ca`, `server` and `client`: a `.crt`, a `.key` and a `.pem` with both.
async fn make_certificates(folder: &Path) {
    let request = async |name: &str, extra: &str| {
        let mut openssl = tool("openssl").unwrap();
        let common = format!(
            "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /O={name}/CN={name} -keyout {name}.key -out {name}.crt {extra}"
        );
        openssl.current_dir(folder).args(common.split_whitespace());
        output(openssl).await.unwrap();
        let both = ["crt", "key"].map(|part| std::fs::read_to_string(folder.join(format!("{name}.{part}"))).unwrap());
        std::fs::write(folder.join(format!("{name}.pem")), both.concat()).unwrap();
    };
    request("ca", "").await;
    for name in ["server", "client"] {
        request(name, "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost").await;
    }
}

async fn create_users(world: &World<'_>) {
    let roles = std::fs::read_to_string(repository().join("deploy/mongodb-roles.json")).unwrap();
    let roles: Vec<Document> = serde_json::from_str(&roles.replace("\"shop\"", &format!("{:?}", world.name))).unwrap();
    let admin = world.database.client().database("admin");
    for role in roles {
        let name = role.get_str("createRole").unwrap().to_owned();
        admin.run_command(role).await.unwrap();
        admin
            .run_command(
                doc! { "createUser": name.trim_start_matches("lastevent-"), "pwd": PASSWORD, "roles": [&name] },
            )
            .await
            .unwrap();
    }
    let exchange = format!("^{}$", world.name);
    let user = |name| json!({ "name": name, "password": PASSWORD, "tags": [] });
    let rights = |name, configure: &str, write: &str| json!({ "user": name, "vhost": "/", "configure": configure, "write": write, "read": "^$" });
    let definitions = json!({ "users": [user("setup"), user("publish")], "permissions": [rights("setup", &exchange, "^$"), rights("publish", "^$", &exchange)] });
    let path = world.folder.path().join("definitions.json");
    std::fs::write(&path, definitions.to_string()).unwrap();
    world.rabbit.ctl(&["import_definitions", path.to_str().unwrap()]).await.unwrap();
}

#[tokio::test]
async fn each_job_works_with_only_its_role_and_says_what_it_lacks() {
    let (folder, tls_port) = (scratch_dir().unwrap(), free_port());
    make_certificates(folder.path()).await;
    let file = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(file("password"), format!("{PASSWORD}\n")).unwrap();
    // The test's own clients go without TLS.
    let mongo = Mongo::builder()
        .auth()
        .arg("--tlsMode=allowTLS")
        .arg(format!("--tlsCertificateKeyFile={}", file("server.pem")))
        .arg(format!("--tlsCAFile={}", file("ca.crt")));
    let rabbit = Rabbit::builder()
        .config(format!("listeners.ssl.default = 127.0.0.1:{tls_port}\nssl_options.cacertfile = {}", file("ca.crt")))
        .config(format!("ssl_options.certfile = {}\nssl_options.keyfile = {}", file("server.crt"), file("server.key")))
        .config("ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true");
    let (mongo, rabbit) = tokio::try_join!(mongo.start(), rabbit.start()).unwrap();
    let mut world = World::on(&mongo, &rabbit).await;
    world.mongo_uri =
        format!("mongodb://127.0.0.1:{}/?replicaSet=rs0&tls=true&serverSelectionTimeoutMS=3000", mongo.port());
    world.rabbit_uri = format!("amqps://localhost:{tls_port}/%2f");
    world.configure("");
    create_users(&world).await;

    let job = |role: &str, program: &str, arguments: &[&str]| -> Command {
        let mut command = world.command(program, arguments);
        for server in ["MONGODB", "RABBITMQ"] {
            command.env(format!("LASTEVENT_{server}__USERNAME"), role);
            command
                .env(format!("LASTEVENT_{server}__PASSWORD_FILE"), file("password"))
                .env(format!("LASTEVENT_{server}__CA_FILE"), file("ca.crt"));
        }
        command.env("LASTEVENT_MONGODB__CERT_KEY_FILE", file("client.pem"));
        command
            .env("LASTEVENT_RABBITMQ__CERT_FILE", file("client.crt"))
            .env("LASTEVENT_RABBITMQ__KEY_FILE", file("client.key"));
        command
    };
    let run = async |role, arguments: &[&str]| Finished::run(job(role, "lastevent", arguments)).await;
    let serve = async |role, program, subcommand| {
        let address = format!("127.0.0.1:{}", free_port());
        (
            Running::spawn(job(role, program, &[subcommand, "--listen", &address])).ready().await,
            format!("http://{address}"),
        )
    };

    for (variable, value, advice) in [
        ("LASTEVENT_MONGODB__PASSWORD_FILE", "ca.crt", "the password"),
        ("LASTEVENT_MONGODB__CA_FILE", "client.crt", "mongodb.ca_file"),
        ("LASTEVENT_RABBITMQ__CA_FILE", "client.crt", "rabbitmq.ca_file"),
    ] {
        let mut setup = job("setup", "lastevent", &["setup"]);
        setup.env(variable, file(value));
        let message = Finished::run(setup).await.failure();
        assert!(message.contains(advice) && !message.contains("hush"), "{message}");
    }
    run("setup", &["setup"]).await.success();
    let message = run("history", &["audit"]).await.failure();
    assert!(message.contains("not authorized") && message.contains("docs/security.md"), "{message}");

    let mut queue = world.queue("customer.Registered").await;
    let workers = ["publish", "audit"].map(|worker| Running::spawn(job(worker, "lastevent", &[worker])));
    let ((_commands, commands), (_queries, queries), (_history, history)) = tokio::join!(
        serve("commands", "customers", "commands"),
        serve("queries", "customers", "queries"),
        serve("history", "lastevent", "serve")
    );
    let company = json!({ "name": "Example", "email": "office@example.com", "address": { "street": "1 Main Street", "city": "Graz", "country": "AT" } });
    let succeeds =
        async |request: reqwest::RequestBuilder| _ = request.send().await.unwrap().error_for_status().unwrap();
    succeeds(http().post(format!("{commands}/customers/c-1/register")).header("idempotency-key", "k").json(&company))
        .await;
    succeeds(http().get(format!("{queries}/customers/c-1"))).await;
    succeeds(http().post(format!("{commands}/customers/c-1/close")).json(&json!({ "reason": "Merged" }))).await;
    assert_eq!(queue.next().await["subject"], "c-1");
    world.trail(2).await;
    succeeds(http().get(format!("{history}/v1/customers/entities/c-1/history"))).await;
    succeeds(http().get(format!("{history}/v1/streams"))).await;
    world.caught_up("publish").await;
    assert_eq!(run("publish", &["parked", "--json"]).await.json()[0]["type"], "customer.Closed");
    assert!(run("setup", &["status"]).await.stdout.contains("audit/customers"));
    run("setup", &["baseline", "customers"]).await.success();

    let erase = ["erase", "customers", "c-1", "--reason", "Asked to be forgotten"];
    assert!(run("audit", &erase).await.failure().contains("not authorized"));
    run("erase", &erase).await.success();
    run("erase", &["prune", "customers", "--before", &lastevent::Time::now().to_string()]).await.success();
    run("history", &["verify", "customers"]).await.success();
    assert!(workers.iter().all(|worker| !worker.log().contains("denied")), "{}", workers[0].log() + &workers[1].log());

    let (update, delete) = (doc! { "q": {}, "u": { "$set": { "actor": "u-1" } } }, doc! { "q": {}, "limit": 0 });
    for (role, write) in [
        ("audit", doc! { "update": "customers_audit", "updates": [&update] }),
        ("audit", doc! { "delete": "customers_audit", "deletes": [&delete] }),
        ("audit", doc! { "drop": "customers_audit" }),
        ("history", doc! { "insert": "customers_audit", "documents": [{}] }),
        ("history", doc! { "update": "customers_audit", "updates": [&update] }),
        ("history", doc! { "delete": "customers_audit", "deletes": [&delete] }),
    ] {
        let client = mongodb::Client::with_uri_str(mongo.uri_as(role, "hush%40%3A%2Fhush")).await.unwrap();
        let refusal = lastevent::mongo::watched(client.database(&world.name).run_command(write)).await.unwrap_err();
        assert_eq!(refusal.server_code(), Some(lastevent::mongo::code::UNAUTHORIZED));
    }
}
