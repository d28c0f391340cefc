use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;
use std::slice;

use anyhow::{Result, ensure};
use bson::doc;
use bson::oid::ObjectId;

use super::Mongo;
use super::node::{self, Node};
use crate::programs::tool_of_version;
use crate::{free_port, scratch_dir, tool, wait_for};

const REPLICA_SET: &str = "rs0";
const ROOT_USER: &str = "root";

/// Describes a deployment; by default, a replica set of one. Test commands such as `failCommand` are on.
pub struct MongoBuilder {
    topology: Topology,
    port: Option<u16>,
    cache_gb: f64,
    args: Vec<String>,
    version: Option<&'static str>,
    /// The root user's password, and the key that members share.
    secret: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Topology {
    Standalone,
    ReplicaSet { members: usize },
    Sharded,
}

impl Default for MongoBuilder {
    fn default() -> Self {
        Self {
            topology: Topology::ReplicaSet { members: 1 },
            port: None,
            cache_gb: 0.5,
            args: Vec::new(),
            version: None,
            secret: None,
        }
    }
}

impl MongoBuilder {
    /// One server without an oplog, and so without change streams.
    pub fn standalone(self) -> Self {
        Self { topology: Topology::Standalone, ..self }
    }

    /// A replica set of three that elects a new primary within seconds.
    pub fn three_nodes(self) -> Self {
        Self { topology: Topology::ReplicaSet { members: 3 }, ..self }
    }

    /// `mongos`, a config server, and the shards `shard0` and `shard1`.
    pub fn sharded(self) -> Self {
        Self { topology: Topology::Sharded, ..self }
    }

    /// Requires a login, and creates the root user that [`Mongo::uri`] names.
    pub fn auth(self) -> Self {
        Self { secret: Some(ObjectId::new().to_hex()), ..self }
    }

    /// A fixed port for member 0 instead of a free one.
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// The WiredTiger cache of each `mongod`; at least 0.25.
    pub fn cache_gb(self, cache_gb: f64) -> Self {
        Self { cache_gb, ..self }
    }

    /// A version that `deploy/servers.sh` has installed, whatever `MONGODB_VERSION` says.
    pub fn version(self, version: &'static str) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Adds an argument to each `mongod`, such as `--oplogSize=1`.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub async fn start(self) -> Result<Mongo> {
        let port = self.port.unwrap_or_else(free_port);
        let (members, backends, replica_set) = match self.topology {
            Topology::Standalone => (vec![self.mongod(port, &[])?], Vec::new(), None),
            Topology::ReplicaSet { members } => (self.replica_set(port, members).await?, Vec::new(), Some(REPLICA_SET)),
            Topology::Sharded => {
                ensure!(self.secret.is_none(), "the local stack has no sharded cluster with authentication");
                let (router, backends) = self.cluster(port).await?;
                (vec![router], backends, None)
            }
        };
        members[0].listening().await?;

        let mut credentials = String::new();
        if let Some(password) = &self.secret {
            // MongoDB lets a loopback client create the first user.
            let primary = &members[node::primary(&members).await?];
            primary.run(doc! { "createUser": ROOT_USER, "pwd": password, "roles": ["root"] }).await?;
            credentials = format!("{ROOT_USER}:{password}@");
        }

        let mongo = Mongo { members, _backends: backends, replica_set, credentials };
        if matches!(self.topology, Topology::ReplicaSet { members: 2.. }) {
            all_members_vote(&mongo).await?;
        }
        Ok(mongo)
    }

    async fn replica_set(&self, first_port: u16, size: usize) -> Result<Vec<Node>> {
        let ports = std::iter::once(first_port).chain(std::iter::repeat_with(free_port));
        // By default a member lingers for 15 s after SIGTERM.
        let args = ["--replSet", REPLICA_SET, "--setParameter=shutdownTimeoutMillisForSignaledShutdown=100"];
        let nodes = ports.take(size).map(|port| self.mongod(port, &args)).collect::<Result<Vec<_>>>()?;
        node::initiate(REPLICA_SET, &nodes).await?;
        Ok(nodes)
    }

    async fn cluster(&self, port: u16) -> Result<(Node, Vec<Node>)> {
        let (config, shard0, shard1) = tokio::try_join!(
            self.backend("config", "--configsvr"),
            self.backend("shard0", "--shardsvr"),
            self.backend("shard1", "--shardsvr"),
        )?;
        let mut command = self.program("mongos")?;
        command.arg(format!("--configdb=config/{}", config.host()));
        let router = Node::spawn(command, port, scratch_dir()?)?;
        router.listening().await?;
        for (name, shard) in [("shard0", &shard0), ("shard1", &shard1)] {
            router.run(doc! { "addShard": format!("{name}/{}", shard.host()), "name": name }).await?;
        }
        Ok((router, vec![config, shard0, shard1]))
    }

    async fn backend(&self, name: &str, role: &str) -> Result<Node> {
        // A change stream waits for every shard, and by default an idle one reports only every 10 s.
        let args = [role, "--replSet", name, "--setParameter=periodicNoopIntervalSecs=1"];
        let node = self.mongod(free_port(), &args)?;
        node::initiate(name, slice::from_ref(&node)).await?;
        Ok(node)
    }

    fn program(&self, name: &str) -> Result<Command> {
        self.version.map_or_else(|| tool(name), |version| tool_of_version(name, version))
    }

    fn mongod(&self, port: u16, role: &[&str]) -> Result<Node> {
        let folder = scratch_dir()?;
        let mut command = self.program("mongod")?;
        command.arg("--dbpath").arg(folder.path());
        command.arg(format!("--wiredTigerCacheSizeGB={}", self.cache_gb)).args(role).args(&self.args);
        if let Some(key) = &self.secret {
            let path = folder.path().join("keyfile");
            write_private(&path, key)?;
            command.arg("--keyFile").arg(path);
        }
        Node::spawn(command, port, folder)
    }
}

/// Until then, losing the primary would leave the set without one.
async fn all_members_vote(mongo: &Mongo) -> Result<()> {
    let admin = mongo.client().await?.database("admin");
    wait_for("every MongoDB member to have a vote", async || {
        let status = admin.run_command(doc! { "replSetGetStatus": 1 }).await.ok()?;
        let voters = status.get_i32("votingMembersCount").ok()?;
        let mut members = status.get_array("members").ok()?.iter();
        let healthy = members.all(|member| matches!(member["stateStr"].as_str(), Some("PRIMARY" | "SECONDARY")));
        (healthy && usize::try_from(voters) == Ok(mongo.members.len())).then_some(())
    })
    .await
}

fn write_private(path: &Path, text: &str) -> Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
