//! The feed as JSON and as Atom, directly and through nginx.

use bson::doc;
use lastevent::Time;
use lastevent_tests::{Nginx, World, eventually, http, seeded_time, stamped};
use reqwest::header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH};
use serde_json::Value;

use super::{Server, audited, command, positions, secret, seed, token};

/// Follows the feed from `start` to its end, as its manual says.
async fn replay(start: &str, get: impl AsyncFn(&str) -> Value) -> Vec<Value> {
    let (mut next, mut items) = (start.to_owned(), Vec::new());
    loop {
        let head = get(&next).await;
        for page in head["pages"].as_array().unwrap() {
            items.extend_from_slice(get(page.as_str().unwrap()).await["items"].as_array().unwrap());
        }
        items.extend_from_slice(head["items"].as_array().unwrap());
        if items.last().is_none_or(|last| last["position"] == head["position"]) {
            return items;
        }
        next = head["next"].as_str().unwrap().into();
    }
}

#[tokio::test]
async fn a_follower_gets_a_slow_transaction_and_closed_pages_never_change() {
    let world = audited("").await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    let mut session = world.database.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    world.customers().insert_one(stamped(doc! { "_id": "slow" }, "Registered", 1)).session(&mut session).await.unwrap();
    let later = (0..500).map(|index| stamped(doc! { "_id": index, "name": "Private" }, "Registered", 1));
    world.customers().insert_many(later).await.unwrap();
    world.trail(500).await;

    let head = server.get("feed?after=0").await;
    let (page, next) = (head["pages"][0].as_str().unwrap(), head["next"].as_str().unwrap());
    let fetch = async |server: &Server, path: &str| {
        let response = server.request(path).send().await.unwrap();
        let [caching, etag] = [CACHE_CONTROL, ETAG].map(|name| response.headers()[name].to_str().unwrap().to_owned());
        (caching, etag, response.text().await.unwrap())
    };
    let (closed, with_values) = (fetch(&server, page).await, fetch(&server, &format!("{page}?values=true")).await);
    assert!(closed.0 == "private, max-age=31536000, immutable" && !closed.2.contains("Private"));
    assert!(with_values.0 == "private, no-cache" && with_values.2.contains("Private"));
    let revalidate =
        async |path: &str, etag: &str| server.request(path).header(IF_NONE_MATCH, etag).send().await.unwrap().status();
    assert_eq!(revalidate(&format!("{page}?values=true"), &with_values.1).await, 304);
    let open = fetch(&server, "feed").await;
    assert_eq!(revalidate("feed?wait=1", &open.1).await, 304);

    let reads = || server.process.log().matches("\"read\"").count();
    let (before, poll) = (reads(), format!("{next}&wait=60"));
    let commit = async {
        eventually("the long poll to arrive", async || (reads() > before).then_some(())).await;
        session.commit_transaction().await.unwrap();
    };
    let (news, ()) = tokio::join!(server.get(&poll), commit);
    assert_eq!((positions(&news), news["items"][0]["entityId"].as_str()), (vec![501], Some("slow")));
    assert_eq!(revalidate("feed", &open.1).await, 200);

    world.customers().delete_one(doc! { "_id": 3 }).await.unwrap();
    world.run(&["erase", "customers", "3", "--reason", "Request 1"]).await.success();
    assert_eq!(revalidate(&format!("{page}?values=true"), &with_values.1).await, 200);
    assert_eq!(fetch(&Server::start(&world).await, page).await, closed, "from a server with nothing in memory");
}

#[tokio::test]
async fn the_feed_starts_anywhere_and_notices_a_restored_trail() {
    let world = World::new().await;
    seed(&world, 1200).await;
    let server = Server::start(&world).await;
    let since = format!("since={}", Time(seeded_time(600)));
    for (start, first) in [("after=0", 1), ("after=499", 500), ("after=1000", 1001), (&since, 600), ("", 1001)] {
        let items = replay(&format!("feed?{start}"), async |path| server.get(path).await).await;
        assert!(items.iter().map(|item| item["position"].as_i64().unwrap()).eq(first..=1200), "{start}");
    }

    let head = server.get("feed").await;
    let trail = world.database.collection::<bson::Document>("customers_audit");
    trail.delete_many(doc! { "_id": { "$gt": 900 } }).await.unwrap();
    assert_eq!(server.answer(head["next"].as_str().unwrap()).await.0, 409);
    seed(&world, 400).await;
    assert_eq!(server.answer(head["next"].as_str().unwrap()).await.0, 409);
    assert_ne!(server.get("feed").await["previous"], head["previous"]);
    assert_eq!(Server::start(&world).await.answer(head["previous"].as_str().unwrap()).await.0, 404);
}

#[tokio::test]
async fn a_feed_library_walks_the_atom_archives() {
    let world = audited("").await;
    let plain = (0..1000).map(|index| stamped(doc! { "_id": index }, "Registered", 1));
    world.customers().insert_many(plain).await.unwrap();
    let markup = "<script>alert(1)</script>&\u{1}\u{ffff}]]>";
    command(&world, markup, 1, doc! { "name": markup }, doc! {}).await;
    let (_auditor, server) = tokio::join!(world.start("audit"), Server::start(&world));
    let trail = world.trail(1001).await;

    let (mut next, mut entries) = (Some("feed?format=atom&values=true".to_owned()), Vec::new());
    while let Some(address) = next {
        let xml = server.request(&address).send().await.unwrap().text().await.unwrap();
        assert!(!xml.contains("<script") && !xml.contains(['\u{1}', '\u{ffff}']));
        assert_eq!(xml.contains("<fh:archive"), !entries.is_empty());
        let feed = feed_rs::parser::parse(xml.as_bytes()).unwrap();
        next = feed.links.into_iter().find(|link| link.rel.as_deref() == Some("prev-archive")).map(|link| link.href);
        entries.extend(feed.entries);
    }
    let ids = trail.iter().rev().map(|entry| format!("urn:uuid:{}", entry.get_str("eventId").unwrap()));
    assert!(entries.iter().map(|entry| entry.id.clone()).eq(ids));
    let newest = &entries[0];
    assert_eq!(newest.categories[0].term, "customer.Registered");
    assert_eq!(
        newest.updated.unwrap().timestamp_millis(),
        trail[1000].get_datetime("recordedOn").unwrap().timestamp_millis()
    );
    let content: Value = serde_json::from_str(newest.content.as_ref().unwrap().body.as_ref().unwrap()).unwrap();
    assert_eq!([&content["state"]["name"], &content["actor"]], [markup, "u-17"]);
}

#[tokio::test]
async fn behind_nginx_a_second_replay_fetches_only_the_head() {
    let world = World::new().await;
    let tokens = [token("u-1", "*"), token("u-2", "customers"), token("u-3", "people")].concat();
    world.configure(&format!("erasable = false\n[[collection]]\nname = 'people'\n{tokens}"));
    seed(&world, 1100).await;
    lastevent_tests::seed_trail(&world.database, &world.config().collections[1], 500).await.unwrap();
    let server = Server::start(&world).await;
    let (nginx, client) = (Nginx::start(&server.url, "").await.unwrap(), http());
    let ask = async |path: &str, name: &str| {
        client.get(format!("{}{path}", nginx.url)).bearer_auth(secret(name)).send().await.unwrap()
    };
    let json =
        async |path: &str, name: &str| ask(path, name).await.error_for_status().unwrap().json::<Value>().await.unwrap();
    let reads = |name: &str, route: &str| {
        let logged = format!(r#""caller":"{name}","collection":"customers","route":"/v1/{{collection}}/{route}""#);
        server.process.log().matches(&logged).count()
    };

    let start = "/v1/customers/feed?after=0";
    let first = replay(start, async |path| json(path, "u-1").await).await;
    assert_eq!((first.len(), first[0]["state"]["name"].as_str()), (1100, Some("Example 0 Ltd")));
    assert_eq!(replay(start, async |path| json(path, "u-2").await).await, first);
    assert_eq!([reads("u-1", "feed"), reads("u-1", "feed/{page}")], [1, 2]);
    assert_eq!([reads("u-2", "feed"), reads("u-2", "feed/{page}"), reads("u-2", "access")], [1, 0, 2]);

    let cached = json(start, "u-1").await["pages"][0].as_str().unwrap().to_owned();
    assert_eq!([ask(&cached, "u-3").await.status(), ask(&cached, "u-4").await.status()], [403, 401]);
    let erasable = json("/v1/people/feed?values=true", "u-3").await["previous"].as_str().unwrap().to_owned();
    for _ in 0..2 {
        assert_eq!(ask(&erasable, "u-3").await.headers()["x-cache"], "MISS");
    }
}
