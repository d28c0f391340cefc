//! A new user's first commands: `init` and `completions`.

use std::process::Command;

use bson::spec::BinarySubtype;
use bson::{Binary, Document, Uuid, UuidRepresentation, doc};
use lastevent::core::LegacyUuid;
use lastevent_stack::{Mongo, output};
use lastevent_tests::{Finished, World, binary, shared_rabbit, stamped};
use serde_json::json;

async fn init(world: &World<'_>, more: &[&str]) -> Finished {
    world.run(&[&["init", "--uri", &world.mongo_uri, "--database", &world.name], more].concat()).await
}

async fn without_config() -> World<'static> {
    let world = World::new().await;
    std::fs::remove_file(world.config_path()).unwrap();
    world
}

async fn insert(world: &World<'_>, collection: &str, documents: impl IntoIterator<Item = Document>) {
    world.database.collection::<Document>(collection).insert_many(documents).await.unwrap();
}

fn followed(world: &World<'_>) -> Vec<String> {
    world.config().collections.iter().map(|collection| collection.name.clone()).collect()
}

fn config_text(world: &World<'_>) -> String {
    std::fs::read_to_string(world.config_path()).unwrap()
}

#[tokio::test]
async fn the_written_config_works_and_keeps_secrets_off_the_bus_and_the_trail() {
    let world = without_config().await;
    let customer = |id: &str| {
        let fields = doc! {
            "_id": id, "secretary": "u-3", "passwordHash": "hush", "mail": { "smtp.password": "hush" }, "passwordChangedOn": bson::DateTime::now(),
            "cards": [{ "number": "hush", "brand": "Acme" }], "sso": { "refresh_token": "hush" },
        };
        let mut customer = stamped(fields, "Registered", 1);
        customer.get_document_mut("lastEvent").unwrap().insert("data", doc! { "oneTimePIN": "hush" });
        customer
    };
    insert(&world, "customers", [customer("c-1")]).await;
    insert(&world, "sessions", [doc! { "at": 1 }]).await;
    world.database.run_command(doc! { "create": "premium", "viewOn": "customers", "pipeline": [] }).await.unwrap();

    init(&world, &["--rabbitmq-uri", &world.rabbit_uri]).await.success();
    let text = config_text(&world);
    assert_eq!(followed(&world), ["customers"]);
    let secret = r#"secret = ["/cards/*/number", "/lastEvent/data/oneTimePIN", "/mail/*", "/passwordHash", "/sso/refresh_token"]"#;
    assert!(text.contains(secret) && text.contains("# name = \"sessions\"") && !text.contains("hush"), "{text}");

    std::fs::write(world.config_path(), text.replace("\"events\"", &format!("\"{}\"", world.name))).unwrap();
    let mut queue = world.queue("#").await;
    world.setup().await;
    let _workers = world.start_workers().await;
    insert(&world, "customers", [customer("c-2")]).await;
    let event = queue.next().await;
    assert_eq!((&event["type"], &event["data"]["state"]), (&json!("customers.Registered"), &json!({ "_id": "c-2" })));
    let recorded = format!("{event} {:?}", world.trail(2).await);
    assert!(recorded.contains("Acme") && !recorded.contains("hush"), "{recorded}");

    let again = init(&world, &["--print"]).await.success();
    assert!(!again.contains("customers_audit") && !again.contains("lastevent_"), "{again}");
}

#[tokio::test]
async fn dotnet_documents_are_attributed_with_the_written_config() {
    let world = without_config().await;
    let guid = || Binary::from_uuid_with_representation(Uuid::new(), UuidRepresentation::CSharpLegacy);
    let order = || {
        doc! {
            "_id": guid(), "Version": 1, "LastModifiedOn": bson::DateTime::now(), "LastModifiedBy": "u-17",
            "LastEvent": { "_t": ["OrderEvent", "Placed"], "Type": "Express", "CommandId": guid() },
        }
    };
    insert(&world, "Orders", (0..30).map(|_| order())).await;
    insert(&world, "Orders_audit", [doc! { "note": "the service's own" }]).await;
    let no_uuid = Binary { subtype: BinarySubtype::UuidOld, bytes: vec![0xff; 16] };
    insert(&world, "Parcels", [doc! { "_id": no_uuid, "last_event": { "event_type": 3 } }]).await;

    init(&world, &[]).await.success();
    let config = world.config();
    let rules = |name| &config.collection(name).unwrap().rules;
    assert_eq!((rules("Orders").json.legacy_uuid, rules("Parcels").json.legacy_uuid), (Some(LegacyUuid::CSharp), None));
    assert_eq!(rules("Parcels").stamp.event_type, "event_type");
    assert_eq!(rules("Parcels").event_types.len(), 1);

    let _auditor = world.start("audit").await;
    insert(&world, "Orders", [order()]).await;
    let trail = world.database.collection::<Document>("Orders_audit_trail");
    let placed = async || trail.find_one(doc! { "operation": "insert" }).await.unwrap();
    let entry = lastevent_tests::eventually("the order's entry", placed).await;
    assert_eq!((entry.get_str("type").unwrap(), entry.get_str("actor").unwrap()), ("Placed", "u-17"));
}

#[tokio::test]
async fn credentials_are_used_but_never_written() {
    let mongo = Mongo::builder().auth().start().await.unwrap();
    let world = World::on(&mongo, shared_rabbit().await).await;
    std::fs::remove_file(world.config_path()).unwrap();
    let password = world.mongo_uri.split([':', '@']).nth(2).unwrap();
    let rabbit_uri = world.rabbit_uri.replace("//", "//guest:guest@");

    let printed = init(&world, &["customers", "--rabbitmq-uri", &rabbit_uri]).await.success();
    let shown = printed + &config_text(&world);
    assert!(!shown.contains(password) && !shown.contains("guest"), "{shown}");

    let mut setup = world.command("lastevent", &["setup"]);
    setup.env("LASTEVENT_MONGODB__URI", &world.mongo_uri).env("LASTEVENT_RABBITMQ__URI", rabbit_uri);
    assert!(Finished::run(setup).await.success().contains("customers_audit"));
}

#[tokio::test]
async fn names_stay_text_and_no_file_is_overwritten() {
    let world = without_config().await;
    assert!(init(&world, &[]).await.failure().contains("has no collection to follow"));
    assert!(!world.config_path().exists());

    let name = "a\"\n[[collection]]\u{7f}\\b";
    insert(&world, name, [doc! { name: 1, "": { "pass*word ": "x" }, "a/b": { "token": "x" } }]).await;
    init(&world, &[]).await.success();
    assert_eq!(followed(&world), [name], "with no stamp anywhere, every collection is followed");

    let written = config_text(&world);
    assert!(written.contains(r#"secret = ["/*/*", "/a~1b/token"]"#), "{written}");
    assert!(init(&world, &["other"]).await.failure().contains("exists already"));
    assert_eq!(config_text(&world), written);
}

#[tokio::test]
async fn completions_offer_commands_and_options() {
    let script = async |shell| {
        let mut command = binary("lastevent");
        command.args(["completions", shell]);
        Finished::run(command).await.success()
    };
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(script(shell).await.contains("admin-listen"), "{shell}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script("bash").await).unwrap();
    let press_tab = r#"source "$0"; COMP_WORDS=(lastevent "$@"); COMP_CWORD=$#
        _lastevent lastevent "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; printf %s "${COMPREPLY[*]}""#;
    for (typed, offered) in [(&["pub"][..], "publish"), (&["audit", "--adm"], "--admin-listen")] {
        let mut bash = Command::new("bash");
        bash.args(["-c", press_tab]).arg(file.path()).args(typed);
        assert_eq!(output(bash).await.unwrap(), offered);
    }
}
