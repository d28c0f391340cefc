//! The generated routes, through the reference service and mounted in another router.

use lastevent::config::Rights;
use lastevent::http::{Api, Caller, Queries};
use lastevent_tests::http;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::*;

fn company(name: &str, city: &str) -> Value {
    json!({ "name": name, "email": format!("{name}@example.com"), "address": { "street": "1 Main Street", "city": city, "country": "AT" } })
}

async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    if !response.status().is_success() {
        assert_eq!(response.headers()["content-type"], "application/problem+json");
    }
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn problem(request: RequestBuilder) -> (u16, String) {
    let (status, body) = answer(request).await;
    (status, body["type"].as_str().unwrap().replace("urn:lastevent:problem:", ""))
}

#[tokio::test]
async fn commands_take_etags_and_keys_and_answer_with_problems() {
    let world = World::new().await;
    let (_service, url) = world.serve("customers", &["commands"]).await;
    let created = http().post(format!("{url}/customers")).json(&company("alpha", "Graz")).send().await.unwrap();
    assert_eq!(created.status(), 201);
    let (location, etag) = (created.headers()["location"].to_str().unwrap(), &created.headers()["etag"]);
    let post = |command: &str, body: Value| http().post(format!("{url}{location}/{command}")).json(&body);
    let limit = |limit: &str| post("change-credit-limit", json!({ "limit": limit }));

    let (status, first) = answer(limit("250.50").header("if-match", etag).header("idempotency-key", "k")).await;
    assert_eq!((status, &first["version"], &first["events"]), (200, &json!(2), &json!(["CreditLimitChanged"])));
    assert_eq!(answer(limit("250.50").header("if-match", etag).header("idempotency-key", "k")).await, (200, first));
    assert_eq!(problem(limit("1").header("idempotency-key", "k")).await, (422, "key-reused".into()));
    assert_eq!(problem(limit("1").header("if-match", etag)).await, (412, "conflict".into()));
    assert_eq!(answer(limit("20000")).await.1["code"], "limit-too-high");
    assert_eq!(
        problem(http().post(format!("{url}/customers/c-2/register")).json(&company("ALPHA", "Linz"))).await,
        (409, "duplicate".into())
    );
    assert_eq!(problem(http().post(format!("{url}/customers/c-2/upgrade"))).await, (404, "not-found".into()));
    let stored = world.customers().find_one(bson::doc! {}).await.unwrap().unwrap();
    assert_eq!(stored.get_decimal128("creditLimit").unwrap().to_string(), "250.50");
    assert_eq!(problem(http().get(format!("{url}{location}"))).await.0, 404, "this process serves no queries");
}

#[tokio::test]
async fn bad_bodies_are_refused_with_their_cause() {
    let world = World::new().await;
    let (_service, url) = world.serve("customers", &[]).await;
    let post = |body: String| {
        http()
            .post(format!("{url}/customers/c-1/change-credit-limit"))
            .header("content-type", "application/json")
            .body(body)
    };
    for (body, status, cause) in [
        (r#"{"limit": 0.1}"#.into(), 400, "in quotes"),
        (r#"{"limit": "1", "limt": "2"}"#.into(), 400, "no field limt"),
        (r#"{"limit": "#.into(), 400, "line 1"),
        (String::new(), 400, "missing field `limit`"),
        (format!("{}{}", "[".repeat(65), "]".repeat(65)), 400, "64 levels"),
        ("[".repeat(100_000), 400, "64 levels"),
        (" ".repeat((4 << 20) + 1), 413, "4194304 bytes"),
    ] {
        let (actual, problem) = answer(post(body)).await;
        assert!(actual == status && problem["detail"].as_str().unwrap().contains(cause), "{problem}");
    }
    assert_eq!(problem(http().post(format!("{url}/customers")).body("name=x")).await.0, 415);
}

#[tokio::test]
async fn lists_are_filtered_and_paged_by_a_separate_process() {
    let world = World::new().await;
    let ((_commands, write), (_queries, read)) =
        tokio::join!(world.serve("customers", &["commands"]), world.serve("customers", &["queries"]));
    for index in 0..7 {
        let city = if index == 3 { "Linz" } else { "Graz" };
        answer(http().post(format!("{write}/customers/c-{index}/register")).json(&company(&format!("n{index}"), city)))
            .await;
    }
    let (mut ids, mut query) = (Vec::new(), vec![("city", "Graz".to_owned()), ("limit", "2".into())]);
    for page_number in 1..=3 {
        let (_, page) = answer(http().get(format!("{read}/customers")).query(&query)).await;
        ids.extend(page["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().to_owned()));
        assert_eq!(page["next"].is_null(), page_number == 3);
        query.splice(2.., page["next"].as_str().map(|next| ("after", next.into())));
    }
    assert_eq!(ids, ["c-0", "c-1", "c-2", "c-4", "c-5", "c-6"]);
    let (_, one) = answer(http().get(format!("{read}/customers/c-3"))).await;
    assert_eq!(
        (&one["version"], &one["state"]["address"]["city"], &one["state"]["creditLimit"]),
        (&json!(1), &json!("Linz"), &json!("0"))
    );
    assert_eq!(
        answer(http().get(format!("{read}/customers")).query(&[("city", r#"{"$ne":null}"#)])).await.1["items"],
        json!([])
    );
    assert_eq!(problem(http().get(format!("{read}/customers?town=Graz"))).await.0, 400);
}

#[tokio::test]
async fn openapi_describes_every_route_and_resolves_every_reference() {
    let world = World::new().await;
    let (_service, url) = world.serve("customers", &[]).await;
    let (_, document) = answer(http().get(format!("{url}/openapi.json"))).await;
    let relocate = &document["paths"]["/customers/{id}/relocate"]["post"];
    assert_eq!(
        relocate["requestBody"]["content"]["application/json"]["schema"]["$ref"],
        "#/components/schemas/Relocate"
    );
    assert!(["get", "post"].iter().all(|method| document["paths"]["/customers"][method].is_object()));
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        assert!(document.pointer(reference.split('"').next().unwrap()).is_some(), "{reference}");
    }
}

#[tokio::test]
async fn mounted_routes_obey_the_services_own_caller_and_rules() {
    let world = World::new().await;
    let store =
        store_with_account(&world).await.with_rule(|account, context| context.actor.as_ref() == Some(&account.owner));
    store.execute(&open(), Request::to("b", "u-42".into()).actor("u-42")).await.unwrap();
    let queries =
        Queries::<Account, Account>::new(&world.database).visible(|caller| bson::doc! { "owner": caller.name() });
    let api = Api::new("bank").command(&store, open()).command(&store, deposit()).queries(queries).into_router();
    let all = || vec!["*".to_owned()];
    let caller = Caller::new("u-42", Rights { command: all(), query: all(), ..Rights::default() });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/bank/eu/customers", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/bank/{region}", api).layer(axum::Extension(caller)))
            .into_future(),
    );

    assert_eq!(answer(http().post(format!("{url}/b/deposit")).json(&5)).await.0, 200);
    assert_eq!(problem(http().post(format!("{url}/a/deposit")).header("if-match", "9").json(&5)).await.0, 403);
    assert_eq!(problem(http().post(&url).json("u-17")).await.0, 403);
    assert_eq!(problem(http().get(format!("{url}/a"))).await.0, 404);
    assert_eq!(answer(http().get(&url)).await.1["items"].as_array().unwrap().len(), 1);
}
