//! The servers, and a database that `lastevent setup` has prepared.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use anyhow::{Result, ensure};
use bson::{Document, Timestamp, doc};
use futures_util::TryStreamExt;
use lastevent_stack::{Mongo, Rabbit, output, scratch_dir};
use mongodb::{Collection, Database};
use tempfile::TempDir;

pub const EXCHANGE: &str = "events";
const CHECKPOINTS: &str = "lastevent_checkpoints";
const CONFIG_FILE: &str = "lastevent.toml";

pub struct Servers {
    pub mongo: Mongo,
    pub rabbit: Rabbit,
}

impl Servers {
    pub async fn start() -> Result<Self> {
        // The oplog takes only the space that it uses, and must never drop a backlog.
        let mongo = Mongo::builder().cache_gb(4.0).arg("--oplogSize=100000").start();
        let (mongo, rabbit) = tokio::try_join!(mongo, Rabbit::start())?;
        Ok(Self { mongo, rabbit })
    }
}

pub struct Shop {
    pub database: Database,
    pub collections: Vec<String>,
    pub mongo_uri: String,
    pub rabbit_uri: String,
    /// Every contender reads the changes from here on.
    pub start: Timestamp,
    checkpoints: Vec<Document>,
    folder: TempDir,
}

impl Shop {
    /// Creates a new database with empty collections.
    pub async fn open(servers: &Servers, collections: usize) -> Result<Self> {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("shop{}", OPENED.fetch_add(1, Ordering::Relaxed));
        let mut shop = Self {
            database: servers.mongo.client().await?.database(&name),
            collections: (0..collections).map(|index| format!("customers{index}")).collect(),
            mongo_uri: servers.mongo.uri(),
            rabbit_uri: servers.rabbit.uri(),
            start: Timestamp { time: 0, increment: 0 },
            checkpoints: Vec::new(),
            folder: scratch_dir()?,
        };
        fs::write(shop.folder.path().join(CONFIG_FILE), shop.config())?;
        output(shop.lastevent("setup")?).await?;
        shop.remember_checkpoints().await?;
        shop.start = shop.database.run_command(doc! { "ping": 1 }).await?.get_timestamp("operationTime")?;
        Ok(shop)
    }

    /// Moves the starting positions to now, where the audit worker begins with a baseline.
    pub async fn start_with_baseline(&mut self) -> Result<()> {
        for name in [CHECKPOINTS, "lastevent_leases"] {
            self.collection(name).drop().await?;
        }
        let mut setup = self.lastevent("setup")?;
        setup.env("LASTEVENT_COLLECTION__0__BASELINE", "true");
        output(setup).await?;
        self.checkpoints = self.collection(CHECKPOINTS).find(doc! {}).await?.try_collect().await?;
        Ok(())
    }

    /// A subcommand of the binary under test, configured for this database.
    pub fn lastevent(&self, subcommand: &str) -> Result<Command> {
        let binary = env::current_exe()?.with_file_name("lastevent");
        ensure!(binary.is_file(), "{} is missing: build the whole workspace", binary.display());
        let mut command = Command::new(binary);
        command.args([subcommand, "--config"]).arg(self.folder.path().join(CONFIG_FILE));
        Ok(command)
    }

    /// Makes the checkpoints as they are now the ones to [`rewind`](Self::rewind) to.
    pub async fn remember_checkpoints(&mut self) -> Result<()> {
        self.checkpoints = self.collection(CHECKPOINTS).find(doc! {}).await?.try_collect().await?;
        Ok(())
    }

    /// Puts our workers back where `setup` left them.
    pub async fn rewind(&self) -> Result<()> {
        let checkpoints = self.collection(CHECKPOINTS);
        checkpoints.delete_many(doc! {}).await?;
        checkpoints.insert_many(&self.checkpoints).await?;
        Ok(())
    }

    pub fn collection(&self, name: &str) -> Collection<Document> {
        self.database.collection(name)
    }

    /// The size of a collection's documents, before compression.
    pub async fn average_bytes(&self, collection: &str) -> Result<i32> {
        Ok(self.database.run_command(doc! { "collStats": collection }).await?.get_i32("avgObjSize")?)
    }

    pub fn config(&self) -> String {
        let Self { mongo_uri, rabbit_uri, .. } = self;
        let database = self.database.name();
        let mut config = format!(
            "[mongodb]\nuri = {mongo_uri:?}\ndatabase = {database:?}\n\
             [rabbitmq]\nuri = {rabbit_uri:?}\nexchange = {EXCHANGE:?}\n"
        );
        for name in &self.collections {
            config += &format!("[[collection]]\nname = {name:?}\npublish_fields = [\"*\"]\nbaseline = false\n");
        }
        config
    }
}
