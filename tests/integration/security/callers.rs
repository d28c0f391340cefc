//! Who may call the servers, and as whom.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bson::doc;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use lastevent_tests::{World, eventually, http};
use serde_json::{Value, json};

struct SigningKey {
    id: &'static str,
    pair: Ed25519KeyPair,
}

impl SigningKey {
    fn new(id: &'static str) -> Self {
        Self { id, pair: Ed25519KeyPair::generate().unwrap() }
    }

    fn key_set(&self) -> Value {
        json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": self.id, "x": BASE64_URL_SAFE_NO_PAD.encode(self.pair.public_key()) }] })
    }

    /// A valid token for a clerk, but for `changes`.
    fn token(&self, changes: Value) -> String {
        let mut claims = json!({ "iss": "issuer", "aud": "shop", "sub": "u-17", "exp": jsonwebtoken::get_current_timestamp() + 3600, "realm": { "roles": ["clerk"] } });
        json_patch::merge(&mut claims, &changes);
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, &claims, &EncodingKey::from_ed_der(self.pair.to_pkcs8v1().unwrap().as_ref()))
            .unwrap()
    }
}

fn company() -> Value {
    json!({ "name": "Example", "email": "office@example.com", "address": { "street": "1 Main Street", "city": "Graz", "country": "AT" } })
}

#[tokio::test]
async fn jwts_are_checked_give_the_actor_and_follow_key_rotation() {
    let (first, second) = (SigningKey::new("first"), SigningKey::new("second"));
    let published = Arc::new(Mutex::new(first.key_set()));
    let (listener, served) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), published.clone());
    let jwks_url = format!("http://{}/keys", listener.local_addr().unwrap());
    let issuer = axum::Router::new()
        .route("/keys", axum::routing::get(async move || axum::Json(served.lock().unwrap().clone())));
    tokio::spawn(axum::serve(listener, issuer).into_future());

    let world = World::new().await;
    world.configure(&format!(
        "[auth.jwt]\nissuer = 'issuer'\naudience = 'shop'\njwks_url = '{jwks_url}'\nroles_claim = '/realm/roles'\n\
         [[auth.role]]\nname = 'clerk'\nrights = {{ command = ['customers'], query = ['customers'] }}"
    ));
    let (service, url) = world.serve("customers", &[]).await;
    let valid = first.token(json!({}));
    let registered = http()
        .post(format!("{url}/customers"))
        .bearer_auth(&valid)
        .header("x-actor", "u-1")
        .json(&company())
        .send()
        .await
        .unwrap();
    assert_eq!(registered.status(), 201);
    assert_eq!(world.customers().count_documents(doc! { "lastModifiedBy": "u-17" }).await.unwrap(), 1);

    let status = async |token: &str| {
        http().get(format!("{url}/customers")).bearer_auth(token).send().await.unwrap().status().as_u16()
    };
    let faults = [
        json!({ "iss": "other" }),
        json!({ "aud": "other" }),
        json!({ "aud": null }),
        json!({ "exp": 1 }),
        json!({ "exp": null }),
        json!({ "nbf": u32::MAX }),
        json!({ "sub": null }),
    ];
    for fault in faults {
        assert_eq!(status(&first.token(fault.clone())).await, 401, "{fault}");
    }
    let claims = valid.split('.').nth(1).unwrap();
    let unsigned = format!("{}.{claims}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none","kid":"first"}"#));
    for forged in [SigningKey::new("first").token(json!({})), unsigned, "nonsense".into()] {
        assert_eq!(status(&forged).await, 401);
    }
    assert_eq!(status(&first.token(json!({ "realm": { "roles": ["guest"] } }))).await, 403);

    *published.lock().unwrap() = second.key_set();
    eventually("the new key to be accepted", async || (status(&second.token(json!({}))).await == 200).then_some(()))
        .await;
    assert_eq!(status(&valid).await, 401, "the old key is withdrawn");
    assert!(!service.log().contains(claims));
}

#[tokio::test]
async fn rights_are_per_collection_and_refusals_are_logged_with_their_caller() {
    let world = World::new().await;
    let secret_file = world.folder.path().join("token");
    std::fs::write(&secret_file, "reader-reader-reader\r\n").unwrap();
    world.configure(&format!(
        "[[auth.token]]\nname = 'reader'\nsecret_file = {secret_file:?}\nrights = {{ query = ['customers'], command = ['orders'] }}\n\
         [[auth.token]]\nname = 'writer'\nsecret = 'writer-writer-writer'\nrights = {{ command = ['customers'] }}"
    ));
    let (service, url) = world.serve("customers", &[]).await;
    for (token, query, command) in
        [("reader-reader-reader", 200, 403), ("writer-writer-writer", 403, 404), ("unknown", 401, 401)]
    {
        assert_eq!(http().get(format!("{url}/customers")).bearer_auth(token).send().await.unwrap().status(), query);
        assert_eq!(
            http().post(format!("{url}/customers/c-1/upgrade")).bearer_auth(token).send().await.unwrap().status(),
            command
        );
    }
    assert_eq!(http().get(format!("{url}/customers")).send().await.unwrap().status(), 401);
    let log = service.log();
    assert!(log.lines().any(|line| line.contains("denied") && line.contains(r#""caller":"reader""#)), "{log}");
    assert!(log.lines().any(|line| line.contains("command refused") && line.contains(r#""caller":"writer""#)), "{log}");
    assert!(!log.contains("reader-reader"));
}

#[tokio::test]
async fn without_authentication_a_server_is_for_this_machine_and_its_own_pages() {
    let world = World::new().await;
    let refused = lastevent_tests::Finished::run(world.command("customers", &["--listen", "0.0.0.0:0"])).await;
    assert!(refused.failure().contains("[auth]"));

    let (_service, url) = world.serve("customers", &[]).await;
    let post = || http().post(format!("{url}/customers")).json(&company());
    assert_eq!(post().header("origin", "https://elsewhere.example").send().await.unwrap().status(), 403);
    assert_eq!(post().header("host", "rebound.example").send().await.unwrap().status(), 403);
    assert_eq!(post().header("origin", &url).send().await.unwrap().status(), 201);
}
