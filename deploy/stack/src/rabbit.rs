use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use lapin::{Connection, ConnectionProperties};
use tempfile::TempDir;

use crate::{Process, Proxy, free_port, output, scratch_dir, tool};

/// Erlang's schedulers spin while idle unless told not to.
const ERLANG_FLAGS: &str = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false \
                            -kernel inet_dist_use_interface {127,0,0,1}";

/// A RabbitMQ node that shares nothing with any other on the machine.
pub struct Rabbit {
    port: u16,
    server: Process,
    _epmd: Process,
    node: Node,
}

#[derive(Default)]
pub struct RabbitBuilder {
    port: Option<u16>,
    config: Vec<String>,
}

/// What the server and `rabbitmqctl` must agree on.
struct Node {
    folder: TempDir,
    epmd_port: u16,
    distribution_port: u16,
}

impl RabbitBuilder {
    /// A fixed AMQP port instead of a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Adds a line to `rabbitmq.conf`.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    pub async fn start(self) -> Result<Rabbit> {
        let port = self.port.unwrap_or_else(free_port);
        let node = Node { folder: scratch_dir()?, epmd_port: free_port(), distribution_port: free_port() };
        let config = format!("listeners.tcp.default = 127.0.0.1:{port}\n{}\n", self.config.join("\n"));
        fs::write(node.folder.path().join("rabbitmq.conf"), config)?;
        fs::write(node.folder.path().join("plugins"), "[].\n")?;

        // Left to itself, Erlang starts epmd as a daemon that outlives everything.
        let epmd = Process::spawn(node.command("epmd")?)?;
        epmd.wait_for_port(node.epmd_port).await?;

        let server = Process::spawn(node.command("rabbitmq-server")?)?;
        let rabbit = Rabbit { port, server, _epmd: epmd, node };
        rabbit.ready().await?;
        Ok(rabbit)
    }
}

impl Rabbit {
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    pub fn builder() -> RabbitBuilder {
        RabbitBuilder::default()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The default virtual host, as `guest`.
    pub fn uri(&self) -> String {
        uri(self.port)
    }

    /// [`Self::uri`] through a proxy to [`Self::port`].
    pub fn uri_via(&self, proxy: &Proxy) -> String {
        uri(proxy.port())
    }

    pub async fn connect(&self) -> Result<Connection> {
        Ok(Connection::connect(&self.uri(), ConnectionProperties::default()).await?)
    }

    /// The broker itself: to freeze, to terminate, or to read its log.
    pub fn process(&self) -> &Process {
        &self.server
    }

    /// Call it between declaring quorum queues and a [`kill`](Self::kill). The broker saves their names
    /// half a second late, and a queue whose name it has lost never works again.
    pub async fn save_queue_names(&self) -> Result<()> {
        self.ctl(&["eval", "[dets:sync(Table) || Table <- dets:all()]."]).await.map(drop)
    }

    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills the broker if it still runs, starts it with the same data and port, and waits for it.
    pub async fn restart(&self) -> Result<()> {
        self.server.restart()?;
        self.ready().await
    }

    /// Runs `rabbitmqctl` against this node and returns what it printed.
    pub async fn ctl(&self, args: &[&str]) -> Result<String> {
        let mut command = self.node.command("rabbitmqctl")?;
        command.args(args);
        output(command).await
    }

    async fn ready(&self) -> Result<()> {
        // Listeners are the last thing that a node starts.
        self.server.wait_for_port(self.port).await
    }
}

impl Node {
    fn command(&self, program: &str) -> Result<Command> {
        let folder: &Path = self.folder.path();
        let mut command = tool(program)?;
        command
            .env("HOME", folder) // Holds the Erlang cookie.
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd_port.to_string())
            .env("RABBITMQ_DIST_PORT", self.distribution_port.to_string())
            .env("RABBITMQ_NODENAME", format!("rabbit-{}@localhost", self.distribution_port))
            .env("RABBITMQ_CONF_ENV_FILE", folder.join("rabbitmq-env.conf"))
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder.join("log"))
            .env("RABBITMQ_LOGS", "-")
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG_FLAGS)
            .env("RABBITMQ_CTL_ERL_ARGS", ERLANG_FLAGS)
            // Makes the start script exec the broker, so that our child is the broker itself.
            .env("RUNNING_UNDER_SYSTEMD", "true");
        Ok(command)
    }
}

fn uri(port: u16) -> String {
    format!("amqp://127.0.0.1:{port}/%2f")
}
