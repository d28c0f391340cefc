//! One test's own database, exchange and config file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use bson::{Document, doc};
use futures_util::TryStreamExt;
use lastevent::Config;
use lastevent_stack::{Mongo, Rabbit, eventually, free_port, scratch_dir};
use mongodb::{Collection, Database};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Finished, Queue, Running, binary};

/// The server for every test that does not break it.
pub async fn shared_mongo() -> &'static Mongo {
    static MONGO: OnceCell<Mongo> = OnceCell::const_new();
    MONGO.get_or_init(async || Mongo::start().await.unwrap()).await
}

/// The broker for every test that does not break it.
pub async fn shared_rabbit() -> &'static Rabbit {
    static RABBIT: OnceCell<Rabbit> = OnceCell::const_new();
    RABBIT.get_or_init(async || Rabbit::start().await.unwrap()).await
}

/// A config with one collection, `customers`, whose events are `customer.*` with all fields.
pub struct World<'a> {
    /// Of the database and of the exchange.
    pub name: String,
    pub database: Database,
    pub rabbit: &'a Rabbit,
    /// What the config says, which may be a proxy. Call [`configure`](Self::configure) after a change.
    pub mongo_uri: String,
    pub rabbit_uri: String,
    pub folder: TempDir,
}

impl World<'static> {
    pub async fn new() -> Self {
        let (mongo, rabbit) = tokio::join!(shared_mongo(), shared_rabbit());
        Self::on(mongo, rabbit).await
    }
}

impl<'a> World<'a> {
    pub async fn on(mongo: &Mongo, rabbit: &'a Rabbit) -> Self {
        let name = format!("shop{:08x}", rand::random::<u32>());
        let database = mongo.client().await.unwrap().database(&name);
        let world = Self {
            name,
            database,
            rabbit,
            mongo_uri: mongo.uri(),
            rabbit_uri: rabbit.uri(),
            folder: scratch_dir().unwrap(),
        };
        world.configure("");
        world
    }

    /// Rewrites the config, with `more` after the keys of `customers`: further keys, then further sections.
    pub fn configure(&self, more: &str) {
        self.configure_collections(&format!(
            "[[collection]]\nname = 'customers'\nentity = 'customer'\npublish_fields = ['*']\n{more}"
        ));
    }

    /// Rewrites the config with the connections and `sections`.
    pub fn configure_collections(&self, sections: &str) {
        let Self { name, mongo_uri, rabbit_uri, .. } = self;
        let connections = format!(
            "[mongodb]\nuri = '{mongo_uri}'\ndatabase = '{name}'\n\n[rabbitmq]\nuri = '{rabbit_uri}'\nexchange = '{name}'\n"
        );
        std::fs::write(self.config_path(), format!("{connections}\n{sections}\n")).unwrap();
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder.path().join("lastevent.toml")
    }

    pub fn config(&self) -> Config {
        Config::parse(&std::fs::read_to_string(self.config_path()).unwrap()).unwrap()
    }

    /// One of the project's binaries, with this config.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = binary(program);
        command.args(arguments).arg("--config").arg(self.config_path());
        command
    }

    /// Runs `lastevent` to its end.
    pub async fn run(&self, arguments: &[&str]) -> Finished {
        Finished::run(self.command("lastevent", arguments)).await
    }

    pub async fn setup(&self) {
        self.run(&["setup"]).await.success();
    }

    /// Starts `lastevent publish` or `lastevent audit`, and waits until it is ready.
    pub async fn start(&self, worker: &str) -> Running {
        Running::spawn(self.command("lastevent", &[worker])).ready().await
    }

    pub async fn start_workers(&self) -> [Running; 2] {
        tokio::join!(self.start("publish"), self.start("audit")).into()
    }

    /// Starts `customers project` with two partitions, and `welcome`.
    pub async fn start_followers(&self) -> [Running; 2] {
        let start = |program, arguments| Running::spawn(self.command(program, arguments)).ready();
        tokio::join!(start("customers", &["project", "--partitions=2"]), start("welcome", &[])).into()
    }

    /// Starts a binary that takes `--listen`, and returns it with its base URL.
    pub async fn serve(&self, program: &str, arguments: &[&str]) -> (Running, String) {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = self.command(program, arguments);
        command.args(["--listen", &address]);
        (Running::spawn(command).ready().await, format!("http://{address}"))
    }

    /// A queue that gets the events with this routing key, `#` for all.
    pub async fn queue(&self, routing_key: &str) -> Queue {
        Queue::bind(self.rabbit, &self.name, &format!("{}:{routing_key}", self.name), routing_key, Default::default())
            .await
    }

    pub fn customers(&self) -> Collection<Document> {
        self.database.collection("customers")
    }

    /// The whole trail of `customers`, once it has at least `count` entries.
    pub async fn trail(&self, count: usize) -> Vec<Document> {
        self.trail_of("customers", count).await
    }

    pub async fn trail_of(&self, collection: &str, count: usize) -> Vec<Document> {
        let trail = lastevent::mongo::durable::<Document>(&self.database, &format!("{collection}_audit"));
        let has_enough = async || trail.count_documents(doc! {}).await.ok().filter(|found| *found >= count as u64);
        eventually(&format!("{count} entries in the trail of {collection}"), has_enough).await;
        trail.find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap().try_collect().await.unwrap()
    }

    /// The ids of the change streams that are open on this database, and how many changes each has returned.
    pub async fn change_streams(&self) -> BTreeMap<i64, i64> {
        let pipeline = [
            doc! { "$currentOp": { "idleCursors": true } },
            doc! { "$match": { "ns": { "$regex": format!("^{}\\.", self.name) }, "cursor.tailable": true } },
            doc! { "$replaceWith": "$cursor" },
        ];
        let cursors = self.database.client().database("admin").aggregate(pipeline).await.unwrap();
        let figures =
            |cursor: Document| (cursor.get_i64("cursorId").unwrap(), cursor.get_i64("nDocsReturned").unwrap());
        cursors.map_ok(figures).try_collect().await.unwrap()
    }

    /// Waits until every stream of `worker` has stored a checkpoint past all writes so far.
    pub async fn caught_up(&self, worker: &str) {
        let now =
            eventually("the cluster time", async || lastevent::mongo::cluster_time(&self.database).await.ok()).await;
        let checkpoints = lastevent::stream::Checkpoints::new(&self.database);
        eventually(&format!("{worker} to catch up"), async || {
            let streams = checkpoints.find(doc! { "worker": worker }).await.ok()?;
            let is_past = |stream: &lastevent::stream::Checkpoint| {
                stream.progress.position.time > now && stream.progress.baseline.is_none()
            };
            (!streams.is_empty() && streams.iter().all(is_past)).then_some(())
        })
        .await;
    }
}
