mod builder;
mod node;

use anyhow::Result;
use bson::doc;
use mongodb::Client;

pub use self::builder::MongoBuilder;
use self::node::Node;
use crate::programs::tool_of_version;
use crate::{Process, Proxy, wait_for};

/// A MongoDB deployment. Members are numbered from 0; in a sharded cluster, `mongos` is the only one.
pub struct Mongo {
    members: Vec<Node>,
    /// The shards and the config server.
    _backends: Vec<Node>,
    replica_set: Option<&'static str>,
    /// `user:password@`, or empty.
    credentials: String,
}

impl Mongo {
    /// A replica set of one.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    pub fn builder() -> MongoBuilder {
        MongoBuilder::default()
    }

    /// The port of member 0.
    pub fn port(&self) -> u16 {
        self.members[0].port
    }

    /// With authentication, this is the root user's. It always has a query, so `&option=…` can follow.
    pub fn uri(&self) -> String {
        self.uri_with(&self.credentials)
    }

    /// [`Self::uri`] for another user of the `admin` database.
    pub fn uri_as(&self, user: &str, password: &str) -> String {
        self.uri_with(&format!("{user}:{password}@"))
    }

    /// A URI through a proxy to [`Self::port`]. It is direct, or the driver would find the way around.
    pub fn uri_via(&self, proxy: &Proxy) -> String {
        node::direct_uri(&self.credentials, proxy.port())
    }

    /// A new client, which belongs to the caller's runtime.
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::with_uri_str(self.uri()).await?)
    }

    /// A client that talks to one member only.
    pub async fn member_client(&self, member: usize) -> Result<Client> {
        self.members[member].client(&self.credentials).await
    }

    /// A member's process: to kill, to freeze, or to read its log.
    pub fn member(&self, member: usize) -> &Process {
        &self.members[member].process
    }

    /// Kills a member if it still runs, starts it with the same data and port, and waits until it listens.
    pub async fn restart(&self, member: usize) -> Result<()> {
        let node = &self.members[member];
        node.process.restart()?;
        node.listening().await
    }

    /// Shuts each member of a replica set down in turn, and starts another version on its data.
    pub async fn upgrade(&self, version: &str) -> Result<()> {
        for node in &self.members {
            node.process.terminate().await?;
            node.process.restart_as(tool_of_version("mongod", version)?)?;
            node.listening().await?;
        }
        self.primary().await.map(drop)
    }

    /// Waits until a member takes writes, and returns its number.
    pub async fn primary(&self) -> Result<usize> {
        node::primary(&self.members).await
    }

    /// Makes the primary hand over to another member, and returns the new primary.
    pub async fn step_down(&self) -> Result<usize> {
        let old = self.primary().await?;
        let admin = self.member_client(old).await?.database("admin");
        let command = doc! { "replSetStepDown": 5, "secondaryCatchUpPeriodSecs": 4 };
        wait_for("another member to become primary", async || {
            let primary = self.primary().await.ok()?;
            if primary == old {
                // Refused while no secondary has caught up.
                admin.run_command(command.clone()).await.ok()?;
            }
            (primary != old).then_some(primary)
        })
        .await
    }

    fn uri_with(&self, credentials: &str) -> String {
        let Some(name) = self.replica_set else {
            return node::direct_uri(credentials, self.port());
        };
        let hosts: Vec<_> = self.members.iter().map(Node::host).collect();
        format!("mongodb://{credentials}{}/?replicaSet={name}", hosts.join(","))
    }
}
