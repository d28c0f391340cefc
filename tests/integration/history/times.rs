//! State by version and on both time axes, diffs and blame.

use bson::{DateTime, Document, doc};
use lastevent::Time;
use lastevent_tests::{eventually, http};
use serde_json::{Value, json};

use super::{Server, audited, command};

fn on(date: &str) -> Document {
    doc! { "effectiveOn": DateTime::parse_rfc3339_str(format!("{date}T00:00:00Z")).unwrap() }
}

/// A time after every write so far and before every later one.
async fn pause() -> Time {
    let mut time = Time::now();
    for _ in 0..2 {
        time = eventually("the clock to tick", async || Some(Time::now()).filter(|now| *now > time)).await;
    }
    Time(DateTime::from_millis(time.0.timestamp_millis() - 1))
}

impl Server {
    /// A field of the entity's state at a point, or else its status.
    async fn field(&self, id: &str, point: &str, pointer: &str) -> Value {
        let answer = self.get(&format!("entities/{id}/state?{point}")).await;
        answer["state"].pointer(pointer).unwrap_or(&answer["status"]).clone()
    }

    async fn authors(&self, id: &str) -> Value {
        let blame = self.get(&format!("entities/{id}/blame")).await;
        let fields = blame["fields"].as_array().unwrap().iter();
        fields.map(|field| (field["path"].as_str().unwrap().to_owned(), field["position"].clone())).collect()
    }
}

#[tokio::test]
async fn times_are_those_of_the_commits_however_late_the_worker_is() {
    let world = audited("").await;
    let before = pause().await;
    let versions = [
        doc! { "name": "Example Ltd", "address": { "city": "Sofia", "country": "AT" }, "tags": ["a"] },
        doc! { "address.city": "Graz" },
        doc! { "tags": ["a", "b"] },
        doc! { "address.city": "Linz" },
    ];
    for (version, fields) in (1..).zip(versions) {
        command(&world, "c-1", version, fields, doc! {}).await;
        pause().await;
    }
    world.customers().update_one(doc! {}, doc! { "$set": { "name": "Edited" } }).await.unwrap();
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(5).await;

    let shown = server.get("entries/3").await["recordedOn"].as_str().unwrap().to_owned();
    let third = server.get(&format!("entities/c-1/state?knownAt={shown}")).await;
    assert_eq!(
        json!([third["version"], third["state"]["tags"], third["state"]["address"]["city"]]),
        json!([3, ["a", "b"], "Graz"])
    );
    for same in ["version=3", "position=3", &format!("effectiveAt={shown}")] {
        assert_eq!(server.get(&format!("entities/c-1/state?{same}")).await, third, "{same}");
    }
    assert_eq!(world.run(&["state", "customers", "c-1", "--known-at", &shown, "--json"]).await.json(), third);
    assert_eq!(server.field("c-1", &format!("knownAt={before}"), "/name").await, "absent");
    assert_eq!(server.field("c-1", "version=4", "/name").await, "Example Ltd", "the shell's edit is no part of it");

    let diff = server.get("entities/c-1/diff?fromVersion=1&toVersion=4").await;
    assert_eq!(
        diff["changes"],
        json!([{ "op": "replace", "path": "/address/city", "old": "Sofia", "value": "Linz" }, { "op": "add", "path": "/tags/1", "value": "b" }])
    );
    let authors = json!({ "/_id": 1, "/address/city": 4, "/address/country": 1, "/name": 5, "/tags": 3 });
    assert_eq!(server.authors("c-1").await, authors);
    let printed = world.run(&["diff", "customers", "c-1", "--from-version", "4"]).await.success();
    assert!(printed.contains(r#"/name  "Example Ltd"  "Edited""#), "{printed}");
    let printed = world.run(&["blame", "customers", "c-1"]).await.success();
    assert!(printed.lines().any(|line| line.starts_with("/name") && line.contains("Unattributed")), "{printed}");

    let alive = pause().await;
    world.customers().delete_one(doc! {}).await.unwrap();
    let gone = pause().await;
    command(&world, "c-1", 1, doc! { "name": "Again Ltd" }, doc! {}).await;
    world.trail(7).await;
    for axis in ["knownAt", "effectiveAt"] {
        assert_eq!(server.field("c-1", &format!("{axis}={alive}"), "/name").await, "Edited");
        assert_eq!(server.field("c-1", &format!("{axis}={gone}"), "/name").await, "deleted");
        let again = server.get(&format!("entities/c-1/state?{axis}=2999-01-01")).await;
        assert_eq!(again["state"], json!({ "_id": "c-1", "name": "Again Ltd" }));
    }
}

#[tokio::test]
async fn a_correction_changes_what_was_effective_and_not_what_was_known() {
    let world = audited("").await;
    let (_auditor, server, (_service, url)) =
        tokio::join!(world.start("audit"), Server::start(&world), world.serve("customers", &[]));
    let address = |city| json!({ "street": "1 Main Street", "city": city, "country": "AT" });
    let send = async |command: &str, input: Value| {
        let response = http().post(format!("{url}/customers/c-1/{command}")).json(&input).send().await.unwrap();
        response.error_for_status().unwrap().json::<Value>().await.unwrap()["commandId"].clone()
    };
    send("register", json!({ "name": "Example Ltd", "email": "office@example.com", "address": address("Sofia") }))
        .await;
    let (in_sofia, moved) = (pause().await, pause().await);
    let wrong = send("relocate", json!({ "address": address("Gratz"), "effectiveOn": moved })).await;
    let in_graz = pause().await;
    send("relocate", json!({ "address": address("Linz") })).await;
    let unaware = pause().await;
    let correction =
        json!({ "corrects": wrong, "wrong": address("Gratz"), "right": address("Graz"), "reason": "Typo" });
    send("correct-address", correction).await;
    world.trail(4).await;

    for (point, city) in [
        (format!("effectiveAt={in_sofia}"), "Sofia"),
        (format!("effectiveAt={moved}"), "Graz"),
        (format!("knownAt={moved}"), "Sofia"),
        (format!("knownAt={in_graz}"), "Gratz"),
        (format!("effectiveAt={in_graz}&knownAt={unaware}"), "Gratz"),
        (format!("effectiveAt={in_graz}"), "Graz"),
        ("effectiveAt=2999-01-01".into(), "Linz"),
    ] {
        assert_eq!(server.field("c-1", &point, "/address/city").await, city, "{point}");
    }
    let history = server.get("entities/c-1/history?order=asc").await;
    let links: Vec<_> = (0..4)
        .map(|index| &history["items"][index])
        .map(|entry| [&entry["correctedBy"], &entry["correctsPosition"]])
        .collect();
    assert_eq!(json!(links), json!([[null, null], [[4], null], [null, null], [null, 2]]));
}

#[tokio::test]
async fn each_field_follows_its_own_effective_dates() {
    let world = audited("").await;
    let correcting = |command: &str, city: &str| doc! { "corrects": command, "corrected": { "city": city } };
    command(&world, "c-1", 1, doc! { "city": "Sofia", "tier": "basic" }, on("2020-01-01")).await;
    command(&world, "c-1", 2, doc! { "tier": "gold" }, on("2020-06-01")).await;
    command(&world, "c-1", 3, doc! { "city": "Gratz" }, on("2020-03-01")).await;
    command(&world, "c-1", 4, doc! { "city": "Gras" }, correcting("command-3", "Gras")).await;
    command(&world, "c-1", 5, doc! { "city": "Graz" }, correcting("command-4", "Graz")).await;
    command(&world, "c-1", 6, doc! { "city": "Linz" }, on("2020-09-01")).await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(6).await;

    let state = |city, tier| json!({ "_id": "c-1", "city": city, "tier": tier });
    for (point, expected) in [
        ("effectiveAt=2019-12-31", Value::Null),
        ("effectiveAt=2020-02-01", state("Sofia", "basic")),
        ("effectiveAt=2020-04-01", state("Graz", "basic")),
        ("effectiveAt=2020-04-01&version=4", state("Gras", "basic")),
        ("effectiveAt=2020-07-01", state("Graz", "gold")),
        ("effectiveAt=2999-01-01", state("Linz", "gold")),
    ] {
        assert_eq!(server.get(&format!("entities/c-1/state?{point}")).await["state"], expected, "{point}");
    }
}

#[tokio::test]
async fn a_delete_ends_what_was_dated_after_it() {
    let world = audited("").await;
    command(&world, "c-1", 1, doc! { "city": "Sofia" }, doc! {}).await;
    command(&world, "c-1", 2, doc! { "city": "Graz" }, on("2900-01-01")).await;
    world.customers().delete_one(doc! {}).await.unwrap();
    command(&world, "c-1", 1, doc! { "city": "Linz" }, doc! {}).await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(4).await;

    for (position, expected) in [(2, "Graz"), (3, "deleted"), (4, "Linz")] {
        assert_eq!(
            server.field("c-1", &format!("effectiveAt=2999-01-01&position={position}"), "/city").await,
            expected
        );
    }
    assert_eq!(world.run(&["entry", "customers", "3", "--json"]).await.json(), server.get("entries/3").await);
    assert_eq!(server.positions("entries?type=customer.Changed").await, [2], "as copied from a message");
}

#[tokio::test]
async fn what_a_gap_hides_is_unknown() {
    let world = audited("").await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    let images = async |enabled: bool| {
        let change = doc! { "collMod": "customers", "changeStreamPreAndPostImages": { "enabled": enabled } };
        world.database.run_command(change).await.unwrap();
    };
    for id in ["c-1", "vanishes", "closed"] {
        command(&world, id, 1, doc! { "city": "Sofia", "tier": "basic" }, doc! {}).await;
    }
    world.customers().delete_one(doc! { "_id": "closed" }).await.unwrap();
    let known = pause().await;
    images(false).await;
    command(&world, "c-1", 2, doc! { "city": "Graz" }, doc! {}).await;
    images(true).await;
    let hidden = pause().await;
    command(&world, "c-1", 3, doc! { "tier": "gold" }, doc! {}).await;
    let mended = pause().await;
    world.trail(6).await;
    assert_eq!(server.authors("c-1").await, json!({ "/_id": null, "/city": null, "/tier": 6 }));

    world.customers().drop().await.unwrap();
    world.trail(7).await;
    let dropped = pause().await;
    world.customers().insert_one(doc! { "_id": "c-1", "city": "Linz" }).await.unwrap();
    eventually("the stream to stop", async || {
        world.run(&["status", "--json"]).await.stdout.contains("\"dropped\"").then_some(())
    })
    .await;
    world.run(&["resync", "customers"]).await.success();
    let baseline = world.trail(9).await.remove(7);
    assert!(*baseline.get_datetime("recordedOn").unwrap() >= dropped.0, "a baseline must not predate its state");

    let later = Time(DateTime::from_millis(Time::now().0.timestamp_millis() + 60_000));
    for axis in ["knownAt", "effectiveAt"] {
        for (id, time, expected) in [
            ("c-1", known, "Sofia"),
            ("c-1", hidden, "unknown"),
            ("c-1", mended, "Graz"),
            ("c-1", later, "Linz"),
            ("vanishes", later, "deleted"),
            ("closed", later, "deleted"),
        ] {
            assert_eq!(server.field(id, &format!("{axis}={time}"), "/city").await, expected, "{id} {axis} {time}");
        }
        assert_eq!(server.field("c-1", &format!("{axis}={dropped}"), "/city").await, "unknown");
    }
    assert_eq!(server.get(&format!("entities/c-1/diff?fromKnownAt={hidden}")).await["changes"], Value::Null);
    assert_eq!(server.positions("entities/c-1/history?limit=2").await, [8, 7, 6, 5, 1], "with the collection's gap");
}

#[tokio::test]
async fn erased_and_pruned_states_say_so() {
    let world = audited("").await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    command(&world, "c-1", 1, doc! { "city": "Sofia" }, doc! {}).await;
    command(&world, "gone", 1, doc! { "city": "Sofia" }, doc! {}).await;
    let early = pause().await;
    command(&world, "c-1", 2, doc! { "city": "Graz" }, doc! {}).await;
    world.customers().delete_one(doc! { "_id": "gone" }).await.unwrap();
    let cut = pause().await;
    command(&world, "c-1", 3, doc! { "city": "Linz" }, doc! {}).await;
    world.run(&["erase", "customers", "gone", "--reason", "Request 1"]).await.success();
    for point in ["", "version=1", &format!("knownAt={early}"), &format!("effectiveAt={early}")] {
        assert_eq!(server.field("gone", point, "/city").await, "erased", "{point}");
    }
    let erased = server.get("entries/2").await;
    assert!(erased["erased"] == true && !erased.to_string().contains("Sofia"), "{erased}");

    world.caught_up("audit").await;
    assert_eq!(world.run(&["prune", "customers", "--before", &cut.to_string(), "--json"]).await.json()["cut"], 4);
    for (point, expected) in [
        (format!("knownAt={early}"), "pruned"),
        (format!("effectiveAt={early}"), "pruned"),
        ("version=1".into(), "pruned"),
        ("position=2".into(), "pruned"),
        ("version=2".into(), "Graz"),
        (format!("knownAt={cut}"), "Graz"),
        (format!("effectiveAt={cut}"), "Graz"),
        (String::new(), "Linz"),
    ] {
        assert_eq!(server.field("c-1", &point, "/city").await, expected, "{point}");
    }
    for path in ["entries/1", "feed?after=0", &format!("feed?since={early}")] {
        assert_eq!(server.answer(path).await.0, 410, "{path}");
    }
    assert_eq!(super::positions(&server.get("feed").await), [5, 6, 7]);
}
