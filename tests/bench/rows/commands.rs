//! Commands with idempotency keys, through the library and HTTP, beside `find_one` + `replace_one`.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use customers::commands::account::{self, ChangeEmail, Register};
use customers::customer::{Address, Customer};
use futures_util::future::try_join_all;
use lastevent::mongo::{self, code};
use lastevent::{Command, CommandError, Request, Store};
use lastevent_stack::{Mongo, Process, free_port, scratch_dir};

use crate::plan::Plan;
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Figure, Results, Target};

const ENTITIES: usize = 10_000;
const RUN_MS: usize = 4000;
const RATE: &str = "commands/s";
const LATENCY: &str = "median latency, ms";

#[derive(Clone, Copy)]
pub struct Load {
    through: Way,
    at_once: usize,
    entities: usize,
    replicas: usize,
    /// One command in this many asks for an e-mail address that is taken.
    refused_every: usize,
    target: Target,
}

pub const LIBRARY: Load = Load {
    through: Way::Library,
    at_once: 64,
    entities: ENTITIES,
    replicas: 1,
    refused_every: usize::MAX,
    target: AtLeast(5.0),
};
pub const HTTP: Load = Load { through: Way::Http, target: AtLeast(3.0), ..LIBRARY };
pub const ALONE: Load = Load { at_once: 1, target: AtMost(1.5), ..LIBRARY };
pub const HOT: Load = Load { entities: 1, ..LIBRARY };
pub const CONTENDED: Load = Load { replicas: 2, refused_every: 100, target: AtLeast(2.0), ..LIBRARY };

#[derive(Clone, Copy)]
enum Way {
    Library,
    Http,
    Plain,
}

impl Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if matches!(self, Self::Plain) { "find + replace" } else { "lastevent" })
    }
}

struct Service {
    stores: Vec<Store<Customer>>,
    change_email: Command<Customer, ChangeEmail>,
    client: reqwest::Client,
    url: String,
    serial: AtomicUsize,
}

pub async fn run(plan: &Plan, load: Load) -> Result<Results> {
    let (mongo, folder, port) = (Mongo::builder().cache_gb(4.0).start().await?, scratch_dir()?, free_port());
    let config = format!("[mongodb]\nuri = {:?}\ndatabase = 'shop'", mongo.uri());
    std::fs::write(folder.path().join("lastevent.toml"), &config)?;
    let mut stores = Vec::new();
    for _ in 0..load.replicas {
        stores
            .push(customers::commands::open_store(&lastevent::Config::parse(&config)?.mongodb.connect().await?).await?);
    }
    register(&stores[0]).await?;
    let mut command = lastevent_tests::binary("customers");
    command.args(["commands", &format!("--listen=127.0.0.1:{port}")]).current_dir(folder.path());
    let server = matches!(load.through, Way::Http).then(|| Process::spawn(command)).transpose()?;
    if let Some(server) = &server {
        server.wait_for_port(port).await?;
    }
    let (change_email, url) =
        (Command::update("change-email", account::change_email), format!("http://127.0.0.1:{port}"));
    let service = Arc::new(Service { stores, change_email, client: lastevent_tests::http(), url, serial: 1.into() });

    let duration = Duration::from_millis(plan.scaled(RUN_MS) as u64);
    let ways = [load.through, Way::Plain];
    let results = plan.alternate(&ways, async |way, _| {
        let (before, started) = (service.sum_of_versions().await?, Instant::now());
        let callers = (0..load.at_once)
            .map(|caller| tokio::spawn(service.clone().call_until(way, load, caller, started + duration)));
        let mut calls = try_join_all(callers).await?.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let rate = calls.len() as f64 / started.elapsed().as_secs_f64();
        let applied = calls.iter().filter(|(_, is_applied)| *is_applied).count();
        ensure!(service.sum_of_versions().await? - before == applied as i64, "not every command was applied once");
        calls.sort_unstable();
        Ok(vec![Figure::new(RATE, rate), Figure::new(LATENCY, calls[calls.len() / 2].0.as_secs_f64() * 1000.0)])
    });
    Ok(results.await?.target(if load.at_once == 1 { LATENCY } else { RATE }, Way::Plain, load.target))
}

/// Customers of about 1 KB, and one more who keeps `taken@example.com`.
async fn register(store: &Store<Customer>) -> Result<()> {
    let command = Command::create("register", account::register);
    let requests = (0..=ENTITIES).map(|id| {
        let address = Address { street: "Long Street ".repeat(55), city: "Graz".into(), country: "AT".into() };
        let email = if id == ENTITIES { "taken@example.com".into() } else { format!("first-{id}@example.com") };
        Request::to(format!("c-{id}"), Register { name: format!("Company {id}"), email, address })
    });
    try_join_all(requests.map(|request| store.execute(&command, request))).await?;
    Ok(())
}

impl Service {
    /// Each call's latency, and whether it was applied.
    async fn call_until(
        self: Arc<Self>,
        way: Way,
        load: Load,
        caller: usize,
        end: Instant,
    ) -> Result<Vec<(Duration, bool)>> {
        let (store, mut calls) = (&self.stores[caller % self.stores.len()], Vec::new());
        while Instant::now() < end {
            let serial = self.serial.fetch_add(1, Ordering::Relaxed);
            let is_taken = serial.is_multiple_of(load.refused_every);
            let email = if is_taken { "taken@example.com".into() } else { format!("office-{serial}@example.com") };
            let (id, key, started) =
                (format!("c-{}", rand::random_range(0..load.entities)), format!("key-{serial}"), Instant::now());
            let is_applied = match way {
                Way::Library => {
                    let request = Request::to(id, ChangeEmail { email }).actor("u-17").idempotency_key(key);
                    match store.execute(&self.change_email, request).await {
                        Err(CommandError::Duplicate { .. }) => false,
                        outcome => outcome.map(|_| true)?,
                    }
                }
                Way::Http => {
                    let request = self.client.post(format!("{}/customers/{id}/change-email", self.url));
                    let response = request.header("idempotency-key", key).json(&ChangeEmail { email }).send().await?;
                    response.error_for_status()?.bytes().await.map(|_| true)?
                }
                Way::Plain => find_and_replace(&mongo::durable(store.database(), "customers"), &id, &email).await?,
            };
            ensure!(is_applied != is_taken, "a command had the wrong outcome");
            calls.push((started.elapsed(), is_applied));
        }
        Ok(calls)
    }

    async fn sum_of_versions(&self) -> Result<i64> {
        let customers = self.stores[0].database().collection::<Document>("customers");
        let mut sums = customers.aggregate([doc! { "$group": { "_id": null, "sum": { "$sum": "$version" } } }]).await?;
        sums.advance().await?;
        Ok(sums.current().get_i64("sum")?)
    }
}

/// The usual hand-written command, with a stamp but without an idempotency key.
async fn find_and_replace(customers: &mongodb::Collection<Document>, id: &str, email: &str) -> Result<bool> {
    loop {
        let found = customers.find_one(doc! { "_id": id }).read_concern(mongodb::options::ReadConcern::local()).await?;
        let mut customer = found.context("a customer is missing")?;
        let version = customer.get_i64("version")?;
        customer.extend(lastevent_tests::stamped(doc! { "email": email }, "EmailChanged", version + 1));
        match mongo::watched(customers.replace_one(doc! { "_id": id, "version": version }, customer)).await {
            Ok(replaced) if replaced.matched_count == 0 => {}
            Err(error) if error.server_code() == Some(code::DUPLICATE_KEY) => return Ok(false),
            replaced => return Ok(replaced.map(|_| true)?),
        }
    }
}
