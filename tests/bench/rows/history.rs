//! `lastevent serve` on a seeded trail: questions as the trail grows, closed pages and exports.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bson::doc;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use lastevent::Time;
use lastevent::config::Collection;
use lastevent_stack::{Process, free_port, scratch_dir};
use lastevent_tests::{Nginx, SEEDED_VERSIONS, http, seed_trail, seeded_time};
use reqwest::Client;
use serde_json::Value;

use crate::meter::{MEMORY, RATE};
use crate::plan::Plan;
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Figure, Results};
use crate::shop::{Servers, Shop};

const QUESTIONS: [&str; 4] = ["history, ms", "search by actor, ms", "search by path, ms", "state at a time, ms"];
const PAGE_RATE: &str = "pages/s";
const CONNECTIONS: usize = 16;

struct Served {
    url: String,
    collection: String,
    entries: usize,
    process: Process,
    shop: Shop,
}

impl Served {
    async fn start(servers: &Servers, entries: usize) -> Result<Self> {
        let (shop, port) = (Shop::open(servers, 1).await?, free_port());
        let collection = shop.collections[0].clone();
        seed_trail(&shop.database, &Collection::new(shop.database.name(), &collection)?, entries).await?;
        let mut serve = shop.lastevent("serve")?;
        serve.arg(format!("--listen=127.0.0.1:{port}"));
        let process = Process::spawn(serve)?;
        process.wait_for_port(port).await?;
        Ok(Self { url: format!("http://127.0.0.1:{port}"), collection, entries, process, shop })
    }

    async fn get(&self, client: &Client, path: &str) -> Result<Vec<u8>> {
        let response = client.get(format!("{}/v1/{}/{path}", self.url, self.collection)).send().await?;
        Ok(response.error_for_status()?.bytes().await?.into())
    }

    /// One of [`QUESTIONS`] about a random entity and time, and how many entries must answer it.
    fn question(&self, kind: usize) -> (String, usize) {
        let entity = rand::random_range(0..self.entries / SEEDED_VERSIONS);
        let time = Time(seeded_time(rand::random_range(self.entries / 2..self.entries)));
        match kind {
            0 => (format!("entities/c-{entity}/history"), SEEDED_VERSIONS),
            1 => (format!("entries?actor=u-{}&to={time}&limit=20", entity % 97), 20),
            2 => (format!("entries?path=/creditLimit&to={time}&limit=20"), 20),
            _ => (format!("entities/c-{entity}/state?knownAt={time}"), 1),
        }
    }
}

/// The median latency of each question, asked one at a time.
pub async fn questions(plan: &Plan) -> Result<Results> {
    const SMALL: &str = "a tenth of the entries";
    let (servers, client) = (Servers::start().await?, http());
    let entries = plan.scaled(200_000).max(5000);
    let (large, small) = (Served::start(&servers, entries * 10).await?, Served::start(&servers, entries).await?);
    let results = plan.alternate(&["lastevent", SMALL], async |contender, _| {
        let (served, mut figures) = (if contender == SMALL { &small } else { &large }, Vec::new());
        for (kind, measure) in QUESTIONS.into_iter().enumerate() {
            let mut latencies = Vec::new();
            for _ in 0..plan.scaled(500) {
                let ((path, expected), asked) = (served.question(kind), Instant::now());
                let body = served.get(&client, &path).await?;
                latencies.push(asked.elapsed());
                let answer: Value = serde_json::from_slice(&body)?;
                let found = answer["items"].as_array().map_or(usize::from(answer["status"] == "present"), Vec::len);
                ensure!(found == expected, "{path} gave {found} entries, not {expected}");
            }
            latencies.sort();
            figures.push(Figure::new(measure, latencies[latencies.len() / 2].as_secs_f64() * 1e3));
        }
        Ok(figures)
    });
    Ok(QUESTIONS.iter().fold(results.await?, |results, measure| results.target(measure, SMALL, AtMost(1.5))))
}

/// Closed pages over many connections, beside nginx serving the same bytes from files.
pub async fn feed(plan: &Plan) -> Result<Results> {
    let (servers, client, files) = (Servers::start().await?, http(), scratch_dir()?);
    let served = Served::start(&servers, plan.scaled(50_000).max(1000)).await?;
    let head: Value = serde_json::from_slice(&served.get(&client, "feed?after=0").await?)?;
    let mut pages = Vec::new();
    for address in head["pages"].as_array().context("the head lists no pages")? {
        let name = address.as_str().and_then(|address| address.rsplit('/').next()).context("a page has no address")?;
        let body = served.get(&client, &format!("feed/{name}")).await?;
        std::fs::write(files.path().join(name), &body)?;
        pages.push((name, body.len()));
    }
    let location = format!("location /files/ {{ alias {}/; sendfile on; }}", files.path().display());
    let nginx = Nginx::start(&served.url, &location).await?;

    let duration = Duration::from_millis(plan.scaled(3000) as u64);
    let results = plan.alternate(&["lastevent", "nginx"], async |contender, _| {
        let base = match contender {
            "nginx" => format!("{}/files", nginx.url),
            _ => format!("{}/v1/{}/feed", served.url, served.collection),
        };
        let started = Instant::now();
        let fetch = async |offset: usize| {
            let mut fetched = 0;
            for (name, bytes) in pages.iter().cycle().skip(offset).take_while(|_| started.elapsed() < duration) {
                let (mut response, mut received) = (client.get(format!("{base}/{name}")).send().await?, 0);
                while let Some(chunk) = response.chunk().await? {
                    received += chunk.len();
                }
                ensure!(received == *bytes, "{name} came with {received} of {bytes} bytes");
                fetched += 1;
            }
            Ok(fetched)
        };
        let fetched: u32 = try_join_all((0..CONNECTIONS).map(fetch)).await?.into_iter().sum();
        Ok(vec![Figure::new(PAGE_RATE, f64::from(fetched) / started.elapsed().as_secs_f64())])
    });
    Ok(results.await?.target(PAGE_RATE, "nginx", AtLeast(0.5)))
}

/// The whole trail as JSON Lines over HTTP, beside only reading it from MongoDB.
pub async fn export(plan: &Plan, entries: usize) -> Result<Results> {
    const SCAN: &str = "bare scan";
    let servers = Servers::start().await?;
    let served = Served::start(&servers, plan.scaled(entries)).await?;
    let trail = served.shop.collection(&format!("{}_audit", served.collection));
    let results = plan.alternate(&["lastevent", SCAN], async |contender, _| {
        let (client, started, mut read, mut figures) = (http(), Instant::now(), 0, Vec::new());
        if contender == SCAN {
            let mut batches = trail.find(doc! {}).sort(doc! { "_id": 1 }).batch().await?;
            while let Some(batch) = batches.try_next().await? {
                read += batch.doc_slices()?.into_iter().count();
            }
        } else {
            let mut response = client.get(format!("{}/v1/{}/export", served.url, served.collection)).send().await?;
            while let Some(chunk) = response.chunk().await? {
                read += chunk.iter().filter(|byte| **byte == b'\n').count();
            }
            figures.push(Figure::new(MEMORY, served.process.peak_memory_mb()?));
        }
        ensure!(read == served.entries, "it read {read} of {} entries", served.entries);
        figures.push(Figure::new(RATE, read as f64 / started.elapsed().as_secs_f64()));
        Ok(figures)
    });
    Ok(results.await?.target(RATE, SCAN, AtLeast(0.6)))
}
