//! Leaves signed heads outside MongoDB, on a schedule.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use lastevent::config::Collection;
use lastevent::mongodb::Database;
use lastevent::{Config, Error, Result};
use reqwest::{Client, RequestBuilder};
use secrecy::ExposeSecret;
use tokio::time::MissedTickBehavior;

use crate::head::Head;
use crate::keys::SigningKey;

const DEFAULT_INTERVAL_SECONDS: u32 = 300;
const POST_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Witness {
    key: SigningKey,
    interval: Duration,
    file: Option<PathBuf>,
    post: Option<RequestBuilder>,
}

impl Witness {
    /// `None` without `[proof.heads]`. Mistakes in that section show here, not at the first head.
    pub fn configured(config: &Config) -> Result<Option<Self>> {
        let Some(heads) = &config.proof.heads else { return Ok(None) };
        if heads.file.is_none() && heads.url.is_none() {
            return Err(Error::stop("[proof.heads] names no place for the heads", "Set file, url or both"));
        }
        let key = SigningKey::required(&config.proof)?;
        heads.file.as_deref().map(|path| append(path, "")).transpose()?;
        let token = heads.token()?;
        let token = token.as_ref().map(ExposeSecret::expose_secret);
        let post = heads.url.as_ref().map(|url| post_to(url.expose_secret(), token)).transpose()?;
        let seconds = heads.every_seconds.map_or(DEFAULT_INTERVAL_SECONDS, u32::from);
        Ok(Some(Self { key, interval: Duration::from_secs(seconds.into()), file: heads.file.clone(), post }))
    }

    /// Never ends. A failure is logged and counted, and the next head covers all that this one would have.
    pub async fn run(self, database: Database, collections: Vec<Arc<Collection>>) {
        join_all(collections.iter().map(|collection| self.follow(&database, collection))).await;
    }

    async fn follow(&self, database: &Database, collection: &Collection) {
        let labels = [("collection", collection.name.clone())];
        metrics::counter!("lastevent_head_failures_total", &labels).increment(0);
        let mut ticks = tokio::time::interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            match self.emit(database, collection).await {
                Ok(()) => metrics::counter!("lastevent_heads_total", &labels).increment(1),
                Err(error) => {
                    tracing::warn!(collection = collection.name, %error, "a signed head was not delivered");
                    metrics::counter!("lastevent_head_failures_total", &labels).increment(1);
                }
            }
        }
    }

    async fn emit(&self, database: &Database, collection: &Collection) -> Result<()> {
        let line = format!("{}\n", Head::sign(database, collection, &self.key).await?);
        let (written, posted) = tokio::join!(self.write(line.clone()), self.send(line));
        written.and(posted)
    }

    async fn write(&self, line: String) -> Result<()> {
        let Some(path) = self.file.clone() else { return Ok(()) };
        tokio::task::spawn_blocking(move || append(&path, &line)).await.map_err(Error::retry)?
    }

    async fn send(&self, line: String) -> Result<()> {
        let Some(post) = self.post.as_ref().and_then(RequestBuilder::try_clone) else { return Ok(()) };
        // The URL can hold a secret.
        let answer = post.body(line).send().await.map_err(|error| Error::retry(error.without_url()));
        match answer.map_err(|error| error.during("proof.heads.url"))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Error::stop(format!("proof.heads.url answered {status}"), "Check the URL and the token")),
        }
    }
}

fn post_to(url: &str, token: Option<&str>) -> Result<RequestBuilder> {
    let client = Client::builder().timeout(POST_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build();
    let client = client.map_err(|error| Error::stop(error, "Install the system's CA certificates"))?;
    let mut post = client.post(url).header("content-type", "application/json");
    if let Some(token) = token {
        post = post.bearer_auth(token);
    }
    match post.try_clone().map(RequestBuilder::build) {
        Some(Ok(request)) if ["http", "https"].contains(&request.url().scheme()) => Ok(post),
        _ => Err(Error::stop("proof.heads.url or its token cannot be used", "Write a URL that begins with https://")),
    }
}

/// Opens the file each time, so that it can be rotated. One write keeps replicas' lines apart.
fn append(path: &Path, line: &str) -> Result<()> {
    let file = std::fs::OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(line.as_bytes()).and_then(|()| file.sync_data())).map_err(|error| {
        Error::stop(
            format!("cannot append to {} ({error})", path.display()),
            "Point proof.heads.file at a writable file",
        )
    })
}
