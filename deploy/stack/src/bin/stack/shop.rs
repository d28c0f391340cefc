//! The servers, both workers and the reference service, wired together.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bson::{Document, doc};
use lapin::Channel;
use lapin::options::QueueDeclareOptions;
use lastevent_stack::{Mongo, Process, Rabbit, free_port, output, wait_for};
use mongodb::{Collection, Database};
use serde_json::Value;

/// The names of the API tokens, and so the actors of the commands.
const ACTORS: [&str; 5] = ["u-17", "u-23", "u-42", "onboarding", "risk-engine"];

/// Bound to every event.
pub const QUEUE: &str = "all-events";

pub struct Shop {
    /// For `lastevent`. It has no tokens, so the console opens without one.
    pub config: PathBuf,
    pub service_url: String,
    pub database: Database,
    pub channel: Channel,
    http: reqwest::Client,
    // Dropped in this order: the programs before their servers.
    pub programs: Vec<Process>,
    _connection: lapin::Connection,
    pub mongo: Mongo,
    pub rabbit: Rabbit,
}

impl Shop {
    /// Writes the config files into `folder`, and starts everything.
    pub async fn open(folder: &Path) -> Result<Self> {
        eprintln!("Starting MongoDB, RabbitMQ, both workers and the customers service…");
        let (mongo, rabbit) = tokio::try_join!(Mongo::start(), Rabbit::start())?;
        let (config, service_config) = (folder.join("lastevent.toml"), folder.join("customers.toml"));
        let settings = settings(&mongo, &rabbit);
        fs::create_dir_all(folder)?;
        fs::write(&config, &settings)?;
        fs::write(&service_config, settings + &ACTORS.map(token_section).concat())?;
        output(program("lastevent", &config, &["setup"])?).await?;

        let connection = rabbit.connect().await?;
        let channel = connection.create_channel().await?;
        channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), Default::default()).await?;
        channel.queue_bind(QUEUE.into(), "events".into(), "#".into(), Default::default(), Default::default()).await?;

        let worker = |name| Process::spawn(program("lastevent", &config, &[name])?);
        let (publisher, auditor) = (worker("publish")?, worker("audit")?);
        let (service, service_url) = listening(program("customers", &service_config, &[])?).await?;
        let shop = Self {
            config,
            service_url,
            database: mongo.client().await?.database("shop"),
            channel,
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            programs: vec![service, publisher, auditor],
            _connection: connection,
            mongo,
            rabbit,
        };
        shop.wait_for_baseline().await?;
        Ok(shop)
    }

    pub fn lastevent(&self, arguments: &[&str]) -> Result<Command> {
        program("lastevent", &self.config, arguments)
    }

    /// Sends a command over HTTP, and returns its `commandId`.
    pub async fn send(&self, actor: &str, id: &str, command: &str, input: &Value) -> Result<String> {
        let request = self.http.post(format!("{}/customers/{id}/{command}", self.service_url));
        let response = request.bearer_auth(token(actor)).json(input).send().await?;
        let (status, outcome) = (response.status(), response.json::<Value>().await?);
        ensure!(status.is_success(), "{command} for {id} failed: {outcome}");
        Ok(outcome["commandId"].as_str().context("the reply has no commandId")?.into())
    }

    pub fn customers(&self) -> Collection<Document> {
        self.database.collection("customers")
    }

    /// Changes a customer as someone with a shell would, behind the service's back.
    pub async fn set_directly(&self, id: &str, fields: Document) -> Result<()> {
        self.customers().update_one(doc! { "_id": id }, doc! { "$set": fields }).await?;
        Ok(())
    }

    pub fn trail(&self) -> Collection<Document> {
        self.database.collection("customers_audit")
    }

    /// Waits until the trail has such an entry.
    pub async fn entry(&self, filter: Document) -> Result<Document> {
        wait_for(&format!("the entry {filter}"), async || self.trail().find_one(filter.clone()).await.ok()?).await
    }

    /// The audit worker first records the documents that it finds, and should find none.
    async fn wait_for_baseline(&self) -> Result<()> {
        let checkpoints = self.database.collection::<Document>("lastevent_checkpoints");
        let done = doc! { "worker": "audit", "progress.baseline": null };
        wait_for("the audit worker", async || checkpoints.find_one(done.clone()).await.ok()?.map(drop)).await
    }
}

/// Starts a program that takes `--listen`, and returns it with its URL.
pub async fn listening(mut command: Command) -> Result<(Process, String)> {
    let port = free_port();
    command.arg(format!("--listen=127.0.0.1:{port}"));
    let process = Process::spawn(command)?;
    process.wait_for_port(port).await?;
    Ok((process, format!("http://127.0.0.1:{port}")))
}

/// No secret: everything here listens on loopback and is thrown away.
pub fn token(actor: &str) -> String {
    format!("local-token-of-{actor}")
}

/// A binary that was built beside this one.
fn program(name: &str, config: &Path, arguments: &[&str]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name(name));
    command.args(arguments).arg("--config").arg(config);
    // These override the config, and may point at a real deployment.
    for (variable, _) in env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LASTEVENT_")) {
        command.env_remove(variable);
    }
    Ok(command)
}

fn settings(mongo: &Mongo, rabbit: &Rabbit) -> String {
    format!(
        r#"[mongodb]
uri = "{}"
database = "shop"

[rabbitmq]
uri = "{}"
exchange = "events"

[[collection]]
name = "customers"
entity = "customer"
publish_fields = ["*"]
"#,
        mongo.uri(),
        rabbit.uri()
    )
}

fn token_section(actor: &str) -> String {
    format!(
        r#"
[[auth.token]]
name = "{actor}"
secret = "{}"
rights = {{ command = ["*"], query = ["*"], audit = ["*"] }}
"#,
        token(actor)
    )
}
