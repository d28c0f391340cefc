use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use bson::{Document, doc};
use mongodb::Client;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::{Process, wait_for};

/// A frozen member never answers.
const HELLO_TIMEOUT: Duration = Duration::from_secs(1);

/// One `mongod` or `mongos`.
pub(super) struct Node {
    pub(super) port: u16,
    pub(super) process: Process,
    _folder: TempDir,
}

impl Node {
    pub(super) fn spawn(mut command: Command, port: u16, folder: TempDir) -> Result<Self> {
        command
            .args(["--bind_ip=127.0.0.1", "--nounixsocket", &format!("--port={port}")])
            .arg("--setParameter=enableTestCommands=1")
            .arg("--setParameter=diagnosticDataCollectionEnabled=false");
        Ok(Self { port, process: Process::spawn(command)?, _folder: folder })
    }

    pub(super) fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub(super) async fn listening(&self) -> Result<()> {
        self.process.wait_for_port(self.port).await
    }

    pub(super) async fn client(&self, credentials: &str) -> Result<Client> {
        Ok(Client::with_uri_str(direct_uri(credentials, self.port)).await?)
    }

    /// Runs an admin command without logging in.
    pub(super) async fn run(&self, command: Document) -> Result<Document> {
        Ok(self.client("").await?.database("admin").run_command(command).await?)
    }

    async fn takes_writes(&self) -> bool {
        let hello = timeout(HELLO_TIMEOUT, self.run(doc! { "hello": 1 })).await;
        matches!(hello, Ok(Ok(reply)) if reply.get_bool("isWritablePrimary").unwrap_or(false))
    }
}

pub(super) fn direct_uri(credentials: &str, port: u16) -> String {
    format!("mongodb://{credentials}127.0.0.1:{port}/?directConnection=true")
}

/// Joins fresh nodes into the replica set that they were started for, and waits for its primary.
pub(super) async fn initiate(name: &str, nodes: &[Node]) -> Result<()> {
    let mut members = Vec::new();
    for (id, node) in (0..).zip(nodes) {
        node.listening().await?;
        members.push(doc! { "_id": id, "host": node.host() });
    }
    let settings = doc! { "electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500 };
    let config = doc! { "_id": name, "members": members, "settings": settings };
    nodes[0].run(doc! { "replSetInitiate": config }).await?;
    primary(nodes).await.map(drop)
}

pub(super) async fn primary(nodes: &[Node]) -> Result<usize> {
    wait_for("a MongoDB primary", async || {
        for (index, node) in nodes.iter().enumerate() {
            if node.process.exit_status().is_none() && node.takes_writes().await {
                return Some(index);
            }
        }
        None
    })
    .await
}
