//! Searches, ids, rights and the cost of a question.

use bson::{Bson, Document, doc};
use futures_util::TryStreamExt;
use lastevent::Time;
use lastevent_tests::{World, seeded_time};
use serde_json::json;

use super::{Server, audited, command, encoded, secret, seed, token};

#[tokio::test]
async fn pages_hold_each_match_once_and_read_little_more_than_they_return() {
    const COUNT: i64 = 10_000;
    let world = World::new().await;
    seed(&world, COUNT as usize).await;
    let server = Server::start(&world).await;

    let all = |keep: &dyn Fn(i64) -> bool| (1..=COUNT).rev().filter(|position| keep(*position)).collect::<Vec<_>>();
    let version = |position: i64| (position - 1) / 500 + 1;
    assert_eq!(server.positions("entries?actor=u-5&limit=40").await, all(&|at| at % 97 == 5));
    assert_eq!(
        server.positions("entries?actor=u-5&path=/address/city&operation=update&limit=7").await,
        all(&|at| at % 97 == 5 && version(at) % 4 == 0)
    );
    let (from, to) = (Time(seeded_time(300)), Time(seeded_time(330)));
    let ascending = server.positions(&format!("entries?from={from}&to={to}&order=asc&limit=4")).await;
    assert_eq!(ascending, Vec::from_iter(300..330), "pages end inside runs of equal times");
    assert_eq!(server.positions("entities/c-7/history?limit=6").await, all(&|at| at % 500 == 8));

    let activity = server.get(&format!("activity?from={from}&to={to}&buckets=5")).await;
    let counts: Vec<_> = activity["buckets"].as_array().unwrap().iter().map(|bucket| bucket["count"].clone()).collect();
    assert_eq!(json!([activity["bucketMs"], activity["complete"], counts]), json!([2000, true, [6, 6, 6, 6, 6]]));

    let middle = Time(seeded_time(5000));
    let profile = world.database.collection::<Document>("system.profile");
    for (path, most) in [
        ("entities/c-7/history".to_owned(), 25),
        (format!("entities/c-7/state?knownAt={middle}"), 5),
        ("entities/c-7/state?version=3".into(), 5),
        ("entries?limit=20".into(), 25),
        (format!("entries?actor=u-5&to={middle}&limit=20"), 25),
        ("entries?type=Registered&limit=20".into(), 25),
        ("entries?operation=insert&limit=20".into(), 25),
        ("entries?operation=delete".into(), 0),
        ("entries?path=/name&limit=20".into(), 25),
    ] {
        world.database.run_command(doc! { "profile": 2 }).await.unwrap();
        server.get(&path).await;
        world.database.run_command(doc! { "profile": 0 }).await.unwrap();
        let finds = profile.find(doc! { "command.find": "customers_audit" }).await.unwrap();
        let finds: Vec<_> = finds.try_collect().await.unwrap();
        let examined: i32 = finds.iter().map(|find| find.get_i32("docsExamined").unwrap()).sum();
        assert!(!finds.is_empty() && examined <= most, "{path} examined {examined} documents");
        assert!(finds.iter().all(|find| !find.contains_key("hasSortStage")), "{path} sorted in memory");
        profile.drop().await.unwrap();
    }
}

#[tokio::test]
async fn a_path_is_found_in_a_parent_that_was_replaced_whole_and_filters_are_text() {
    let world = audited("").await;
    let addresses = [
        Bson::Null,
        doc! { "city": "Sofia" }.into(),
        doc! { "city": "Graz" }.into(),
        "unknown".into(),
        doc! { "country": "AT" }.into(),
    ];
    for (version, address) in (1..).zip(addresses) {
        command(&world, "c-1", version, doc! { "address": address }, doc! {}).await;
    }
    let operator = r#"{"$ne":null}"#;
    command(&world, "c-1", 6, doc! { "addressee": "x" }, doc! { "type": operator }).await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(6).await;

    assert_eq!(server.positions("entries?path=/address/city&limit=1").await, [4, 3, 2]);
    assert_eq!(server.positions("entries?path=/address").await, [5, 4, 3, 2, 1]);
    assert_eq!(server.get("activity?path=/address/city").await["total"], 3);
    assert_eq!(server.positions(&format!("entries?type={}", encoded(operator))).await, [6]);
    for filter in ["actor", "entity"] {
        assert_eq!(server.positions(&format!("entries?{filter}={}", encoded(operator))).await, [0; 0]);
    }
    for (path, status, hint) in [
        ("entries?actor[$ne]=x", 400, "there is no parameter"),
        ("entries?path=address.city", 400, "JSON Pointer"),
        ("entries?from=yesterday", 400, "2027-01-02"),
        ("entries?limit=1001", 400, "1000"),
        ("entries?after=x", 400, "next"),
        ("entries/7", 404, "no entry 7"),
        ("entities/c-2/history", 404, "no entity"),
        ("entities/c-1/state?version=9", 404, "no version 9"),
        ("entities/c-1/state?version=1&position=1", 400, "give one"),
        ("/v1/orders/entries", 404, "no such trail"),
    ] {
        let (actual, problem) = server.answer(path).await;
        assert!(actual == status && problem["detail"].as_str().unwrap().contains(hint), "{path}: {problem}");
    }

    let found = world.run(&["search", "customers", "--path", "/address/city", "--json"]).await.json();
    assert_eq!(found, server.get("entries?path=/address/city").await);
    let table = world.run(&["history", "customers", "c-1"]).await.success();
    assert!(table.contains(r#"/address/city "Sofia" -> "Graz""#), "{table}");
}

#[tokio::test]
async fn every_type_of_id_is_addressed_and_none_is_guessed() {
    let world = audited("").await;
    let (object_id, uuid, uuid_text) = (bson::oid::ObjectId::new(), bson::Uuid::new(), bson::Uuid::new().to_string());
    let plain: [(Bson, String); 10] = [
        ("a/b c?".into(), "a/b c?".into()),
        (object_id.into(), object_id.to_hex()),
        (uuid.into(), uuid.to_string()),
        (uuid_text.as_str().into(), uuid_text.clone()),
        (i64::MAX.into(), i64::MAX.to_string()),
        ((-2.5).into(), "-2.5".into()),
        (true.into(), "true".into()),
        (Bson::Null, "null".into()),
        (seeded_time(0).into(), "2025-01-01T00:00:00.000Z".into()),
        (doc! { "region": "eu", "number": 7 }.into(), r#"{"region":"eu","number":7}"#.into()),
    ];
    let bytes = bson::Binary { subtype: bson::spec::BinarySubtype::Generic, bytes: vec![1, 2] };
    let others: [Bson; 7] = [7.into(), "7".into(), r#""7""#.into(), "".into(), "..".into(), bytes.into(), Bson::MinKey];
    let ids: Vec<_> = plain.iter().map(|(id, _)| id.clone()).chain(others).collect();
    for id in &ids {
        command(&world, id.clone(), 1, doc! {}, doc! {}).await;
    }
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    world.trail(ids.len()).await;

    let history = async |text: &str| server.positions(&format!("entities/{}/history", encoded(text))).await;
    for (position, (_, text)) in (1..).zip(&plain) {
        assert_eq!(history(text).await, [position], "{text}");
    }
    for position in 1..=ids.len() as i64 {
        let entry = server.get(&format!("entries/{position}")).await;
        assert_eq!(history(entry["entityKey"].as_str().unwrap()).await, [position], "{entry}");
    }
    let (status, problem) = server.answer("entities/7/state").await;
    let exact_forms = r#"Write "7" or {"$numberInt":"7"}"#;
    assert!(status == 400 && problem["detail"].as_str().unwrap().ends_with(exact_forms), "{problem}");
    assert!(world.run(&["history", "customers", "7"]).await.failure().contains(exact_forms));
}

#[tokio::test]
async fn every_route_checks_and_logs_its_caller() {
    let world = World::new().await;
    world.configure(&[token("u-1", "customers"), token("u-2", "orders")].concat());
    seed(&world, 500).await;
    let server = Server::start(&world).await;
    let ask = async |path: &str, name: &str| server.request(path).bearer_auth(secret(name)).send().await.unwrap();
    let json = async |path: &str, name: &str| ask(path, name).await.json::<serde_json::Value>().await.unwrap();

    let (openapi, head) = (json("/openapi.json", "u-1").await, json("feed", "u-1").await);
    let page = head["previous"].as_str().unwrap().rsplit('/').next().unwrap();
    let routes: Vec<_> =
        openapi["paths"].as_object().unwrap().keys().filter(|path| path.contains("{collection}")).collect();
    assert_eq!(routes.len(), 12);
    for route in routes {
        let path = route.replace("{collection}", "customers").replace("{id}", "c-13").replace("{position}", "1");
        let path = path.replace("{page}", page).replace("/diff", "/diff?fromVersion=1");
        let statuses =
            [ask(&path, "u-1").await.status(), ask(&path, "u-2").await.status(), ask(&path, "u-3").await.status()];
        assert_eq!(statuses, [200, 403, 401], "{path}");
        let logged = format!(r#""caller":"u-1","collection":"customers","route":"{route}""#);
        assert!(server.process.log().contains(&logged), "{route} was not logged");
    }
    assert!(!server.process.log().contains("c-13"));
    assert_eq!(json("verification", "u-1").await["ok"], true);
    assert_eq!(json("/v1", "u-1").await["collections"][0]["position"], 500);
    assert_eq!(json("/v1", "u-2").await, json!({ "caller": "u-2", "collections": [] }));
    world.setup().await;
    assert_eq!(json("/v1/streams", "u-1").await["streams"][0]["collection"], "customers");
    assert_eq!(json("/v1/streams", "u-2").await["streams"], json!([]));
    assert_eq!(server.request("/").send().await.unwrap().status(), 200, "the console asks for the token itself");
}
