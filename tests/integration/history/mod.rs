//! Questions to the trail, through `lastevent serve` and the commands.

mod by_hand;
mod export;
mod feed;
mod limits;
mod search;
mod times;

use bson::{Bson, Document, doc};
use lastevent_tests::{Running, World, http, seed_trail, stamped};
use serde_json::Value;

/// `lastevent serve`, without authentication.
struct Server {
    process: Running,
    url: String,
    client: reqwest::Client,
}

impl Server {
    async fn start(world: &World<'_>) -> Self {
        let (process, url) = world.serve("lastevent", &["serve"]).await;
        Self { process, url, client: http() }
    }

    /// `path` is under the collection, unless it begins with a slash.
    fn request(&self, path: &str) -> reqwest::RequestBuilder {
        let base = if path.starts_with('/') { "" } else { "/v1/customers/" };
        self.client.get(format!("{}{base}{path}", self.url))
    }

    async fn answer(&self, path: &str) -> (u16, Value) {
        let response = self.request(path).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    async fn get(&self, path: &str) -> Value {
        let (status, body) = self.answer(path).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// The positions on all pages of a search.
    async fn positions(&self, path: &str) -> Vec<i64> {
        let (mut page, mut all) = (self.get(path).await, Vec::new());
        loop {
            all.extend(positions(&page));
            let Some(next) = page["next"].as_str() else { return all };
            page = self.get(&format!("{path}{}after={next}", if path.contains('?') { '&' } else { '?' })).await;
        }
    }
}

fn positions(page: &Value) -> Vec<i64> {
    page["items"].as_array().unwrap().iter().map(|entry| entry["position"].as_i64().unwrap()).collect()
}

/// A world whose trail will hold every write from now on.
async fn audited(settings: &str) -> World<'static> {
    let world = World::new().await;
    world.configure(&format!("publish = false\nbaseline = false\n{settings}"));
    world.setup().await;
    world
}

async fn seed(world: &World<'_>, count: usize) {
    seed_trail(&world.database, &world.config().collections[0], count).await.unwrap();
}

/// Sets fields as a service would: version 1 creates. The `commandId` is `command-VERSION`.
async fn command(world: &World<'_>, id: impl Into<Bson>, version: i64, fields: Document, last_event: Document) {
    let mut fields = stamped(fields, if version == 1 { "Registered" } else { "Changed" }, version);
    let stamp = fields.get_document_mut("lastEvent").unwrap();
    stamp.insert("commandId", format!("command-{version}"));
    stamp.extend(last_event);
    world.customers().update_one(doc! { "_id": id.into() }, doc! { "$set": fields }).upsert(true).await.unwrap();
}

fn encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// The config of a caller who may audit one collection.
fn token(name: &str, collection: &str) -> String {
    format!("[[auth.token]]\nname = '{name}'\nsecret = '{}'\nrights = {{ audit = ['{collection}'] }}\n", secret(name))
}

fn secret(name: &str) -> String {
    format!("{name:x<20}")
}
