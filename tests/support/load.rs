//! Clients of the `customers` service, who repeat each command until it is answered and write down the answer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use bson::{Document, doc};
use lastevent_stack::PATIENCE;
use mongodb::Collection;
use mongodb::options::WriteConcern;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::oracle::{Answer, DirectWrite, Ledger, Sent};

const ACTORS: [&str; 3] = ["u-17", "u-18", "u-19"];
const MAX_IN_FLIGHT: usize = 384;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// It doubles each time it runs out, or clients of a slow service would never hear an answer.
const FIRST_TIMEOUT: Duration = Duration::from_secs(5);

/// Commands go to their entity's usual replica, except for this share.
const STRAY_SHARE: f64 = 0.1;

/// A few entities get this share of the commands, so that replicas collide and transactions repeat an entity.
const HOT_SHARE: f64 = 0.03;
const HOT_ENTITIES: usize = 8;
const DIRECT_WRITE_SHARE: f64 = 0.02;

/// Seeded commands on the customers `c-0`, `c-1`, …, with a few writes that skip the service.
pub struct Load {
    clients: Arc<Clients>,
    tasks: JoinSet<Result<()>>,
    released: usize,
    seed: u64,
}

struct Clients {
    http: reqwest::Client,
    replicas: Vec<Replica>,
    customers: Collection<Document>,
    /// Only a hint for choosing commands: others may have come between.
    exists: Vec<AtomicBool>,
    in_flight: Semaphore,
    applied: AtomicUsize,
    ledger: Mutex<Ledger>,
}

struct Replica {
    url: String,
    waiting: AtomicUsize,
}

/// A command's name and input, and a value that it must leave in the state.
type Request = (&'static str, Value, Option<(&'static str, Value)>);

impl Load {
    /// The config sections that let these clients in.
    pub fn tokens() -> String {
        let section =
            |name| format!("[[auth.token]]\nname = '{name}'\nsecret = '{}'\nrights.command = ['*']\n", token(name));
        ACTORS.map(section).concat()
    }

    pub fn new(seed: u64, urls: &[String], customers: Collection<Document>, entities: usize) -> Self {
        let clients = Clients {
            http: crate::http(),
            replicas: urls.iter().map(|url| Replica { url: url.clone(), waiting: 0.into() }).collect(),
            customers,
            exists: (0..entities.max(HOT_ENTITIES)).map(|_| false.into()).collect(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            applied: 0.into(),
            ledger: Mutex::default(),
        };
        Self { clients: Arc::new(clients), tasks: JoinSet::new(), released: 0, seed }
    }

    /// Lets clients go on until `total` commands have had an effect. Refused ones come on top.
    pub fn release_up_to(&mut self, total: usize) {
        while self.released < total {
            let random = StdRng::seed_from_u64(self.seed.rotate_left(32) ^ self.released as u64);
            self.tasks.spawn(self.clients.clone().apply_one(self.released, random));
            self.released += 1;
        }
    }

    /// How many released commands have yet to take effect.
    pub fn backlog(&self) -> usize {
        self.released - self.clients.applied.load(Relaxed)
    }

    /// Fails if a client has given up.
    pub fn check(&mut self) -> Result<()> {
        std::iter::from_fn(|| self.tasks.try_join_next()).try_for_each(|outcome| outcome?)
    }

    /// Keeps commands coming while `work` runs, and until at least `count` more are released.
    pub async fn during<T>(&mut self, count: usize, work: impl Future<Output = T>) -> T {
        let (mut work, mut outcome, goal) = (std::pin::pin!(work), None, self.released + count);
        loop {
            self.check().unwrap();
            self.release_up_to(self.released + 20_usize.saturating_sub(self.backlog()));
            tokio::select! {
                done = &mut work, if outcome.is_none() => outcome = Some(done),
                () = sleep(RETRY_PAUSE) => {}
            }
            if let Some(done) = outcome.take_if(|_| self.released >= goal) {
                return done;
            }
        }
    }

    /// Waits for every answer. One more command, on an entity of its own, marks the end.
    pub async fn finish(mut self) -> Result<Ledger> {
        while let Some(outcome) = self.tasks.join_next().await {
            outcome??;
        }
        self.clients.send("last", "c-last", ACTORS[0], register("last"), 0).await?;
        Ok(std::mem::take(&mut self.clients.ledger.lock().unwrap()))
    }
}

impl Clients {
    async fn apply_one(self: Arc<Self>, number: usize, mut random: StdRng) -> Result<()> {
        let _turn = self.in_flight.acquire().await?;
        for attempt in 0.. {
            let key = format!("k{number}-{attempt}");
            let choices = if random.random_bool(HOT_SHARE) { HOT_ENTITIES } else { self.exists.len() };
            let index = random.random_range(0..choices);
            let (entity, exists) = (format!("c-{index}"), &self.exists[index]);
            if random.random_bool(DIRECT_WRITE_SHARE) {
                self.write_directly(entity, random.random_bool(0.8).then_some(key)).await;
                continue;
            }
            let request = if exists.load(Relaxed) { change(&key, &mut random) } else { register(&key) };
            let (closes, actor) = (request.0 == "close", ACTORS[random.random_range(0..ACTORS.len())]);
            let route = index + usize::from(random.random_bool(STRAY_SHARE));
            let (status, has_events) = self.send(&key, &entity, actor, request, route).await?;
            exists.store(status != 404 && !closes, Relaxed);
            if has_events {
                break;
            }
        }
        self.applied.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Returns the final status, and whether the command had an effect.
    async fn send(
        &self,
        key: &str,
        entity: &str,
        actor: &'static str,
        request: Request,
        route: usize,
    ) -> Result<(u16, bool)> {
        let (name, input, effect) = request;
        // A frozen replica must not tie up every client.
        let is_jammed = self.replicas[route % self.replicas.len()].waiting.load(Relaxed) > MAX_IN_FLIGHT * 2 / 3;
        let mut replicas = self.replicas.iter().cycle().skip(route % self.replicas.len() + usize::from(is_jammed));
        let mut limit = FIRST_TIMEOUT;
        let until_answered = async {
            loop {
                let replica = replicas.next().expect("there is a replica");
                let post = self.http.post(format!("{}/customers/{entity}/{name}", replica.url));
                let post = post.header("idempotency-key", key).header("correlation-id", key);
                replica.waiting.fetch_add(1, Relaxed);
                let reply = self.attempt(post.bearer_auth(token(actor)).json(&input).timeout(limit)).await;
                replica.waiting.fetch_sub(1, Relaxed);
                match reply {
                    Err(error) if error.is_timeout() => limit *= 2,
                    Ok((503, _)) | Err(_) => {}
                    Ok(reply) => return reply,
                }
                self.ledger.lock().unwrap().retries += 1;
                sleep(RETRY_PAUSE).await;
            }
        };
        let answered = timeout(PATIENCE, until_answered).await;
        let (status, body) = answered.with_context(|| format!("no replica answered {name} {key} on {entity}"))?;
        let answer = match status {
            200 | 201 => serde_json::from_value(body)?,
            404 | 409 => Answer::default(),
            _ => anyhow::bail!("{name} {key} on {entity} was answered with {body}"),
        };
        let has_events = !answer.events.is_empty();
        let sent = Sent { key: key.into(), entity: entity.into(), actor, effect, answer };
        self.ledger.lock().unwrap().commands.push(sent);
        Ok((status, has_events))
    }

    async fn attempt(&self, post: reqwest::RequestBuilder) -> reqwest::Result<(u16, Value)> {
        let response = post.send().await?;
        let (status, is_replay) = (response.status(), response.headers().contains_key("idempotent-replayed"));
        let body = response.json().await?;
        self.ledger.lock().unwrap().replays += usize::from(is_replay);
        Ok((status.as_u16(), body))
    }

    /// Sets `note`, or deletes the document. It has no key, so it is never repeated.
    async fn write_directly(&self, entity: String, note: Option<String>) {
        let (by_id, majority) = (doc! { "_id": &entity }, WriteConcern::majority());
        let written = match &note {
            Some(note) => {
                let update = self.customers.update_one(by_id, doc! { "$set": { "note": note } });
                update.write_concern(majority).await.map(|result| result.modified_count)
            }
            None => self.customers.delete_one(by_id).write_concern(majority).await.map(|result| result.deleted_count),
        };
        let write = DirectWrite { entity, note, took_effect: written.ok().map(|count| count == 1) };
        self.ledger.lock().unwrap().direct_writes.push(write);
    }
}

fn token(actor: &str) -> String {
    format!("0123456789abcdef-{actor}")
}

fn address(key: &str) -> Value {
    json!({ "street": format!("{key} Main Street"), "city": format!("City {}", key.len()), "country": "AT" })
}

fn register(key: &str) -> Request {
    let input = json!({ "name": "Example Ltd", "email": format!("{key}@example.com"), "address": address(key) });
    ("register", input, Some(("/address", address(key))))
}

fn change(key: &str, random: &mut StdRng) -> Request {
    let (email, limit) = (json!(format!("{key}@example.com")), json!(random.random_range(1..10_000).to_string()));
    match random.random_range(0..100) {
        0..45 => ("relocate", json!({ "address": address(key) }), Some(("/address", address(key)))),
        45..60 => ("change-email", json!({ "email": email }), Some(("/email", email))),
        60..80 => ("change-credit-limit", json!({ "limit": limit }), Some(("/creditLimit", limit))),
        80..95 => ("upgrade", json!({}), Some(("/tier", json!("premium")))),
        _ => ("close", json!({ "reason": "Merged" }), None),
    }
}
