//! The `lastevent` binary: a subcommand for each service and each operator's task.

mod ask;
mod describe;
mod doctor;
mod init;
mod output;
mod parked;
mod proof;
mod recover;
mod replay;
mod retention;
mod setup;
mod status;
mod tail;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use lastevent::asyncapi::AsyncApi;
use lastevent::host::{self, Admin, Host};
use lastevent::mongodb::Database;
use lastevent::{Config, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Events and an audit trail from MongoDB collections
#[derive(Parser)]
#[command(name = "lastevent", version)]
struct Cli {
    #[command(flatten)]
    options: host::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Look at a database and write a config for it
    Init(init::Args),
    /// Turn on pre-images, create indexes and the exchange, and store starting positions
    Setup,
    /// Publish events to RabbitMQ; run any number of replicas
    Publish(Admin),
    /// Write the audit trail; run any number of replicas
    Audit(Admin),
    /// Serve the history API, the feed and the web console
    Serve {
        /// The address to listen on; loopback only, unless the config has an [auth] section
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
        listen: std::net::SocketAddr,
        #[command(flatten)]
        admin: Admin,
    },
    #[command(flatten)]
    Ask(ask::Question),

    /// Show each stream's owner, lag and oplog headroom, and what needs attention; exits 1 if anything does
    Status(status::Args),
    /// Check every precondition and name its fix, changing nothing; exits 1 if one fails
    Doctor(doctor::Args),
    /// Send a part of the trail to RabbitMQ again; exits 1 if a message reaches no queue
    Replay(replay::Args),
    /// Show events as they happen
    Tail(tail::Args),
    /// List, retry or discard the events that no queue took
    Parked(parked::Args),
    /// Let streams that a gap has stopped go on, from a baseline
    Resync(recover::Resync),
    /// Hand a worker every document's current state, in order with its changes
    Baseline(recover::Baseline),
    /// Forget a retired worker's checkpoints and leases
    Forget(recover::Forget),

    /// Check a trail's seals, or an export's; exits 1 on any finding
    Verify(proof::Verify),
    /// Print a signed head of a trail, to keep outside MongoDB
    Head(proof::Head),
    /// Make the Ed25519 key pair that signs heads, erasures and anchors
    Keygen(proof::Keygen),
    /// Remove an entity's recorded values, and leave a sealed record of that
    Erase(retention::Erase),
    /// Drop a trail's old entries, keeping each live entity's last state
    Prune(retention::Prune),

    /// Print an AsyncAPI 3 document of the published events
    Asyncapi,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The configuration, and the database that it names.
struct Context {
    config: Config,
    database: Database,
}

impl Context {
    async fn open(options: &host::Options) -> Result<Self> {
        let config = options.load_config()?;
        Ok(Self { database: config.mongodb.connect().await?, config })
    }

    /// For a long-running command, whose probes must answer even while MongoDB does not.
    async fn hosted(options: &host::Options, admin: &Admin) -> Result<(Self, Host)> {
        let host = Host::start(admin).await?;
        Ok((Self::open(options).await?, host))
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.options.init_logging();
    host::run(run(cli))
}

async fn run(Cli { options, command }: Cli) -> Result<ExitCode> {
    let context = || Context::open(&options);
    match command {
        Command::Init(args) => args.run(&options.config).await?,
        Command::Setup => setup::run(&context().await?).await?,
        Command::Publish(admin) => {
            let (Context { config, database }, host) = Context::hosted(&options, &admin).await?;
            lastevent_publisher::run(&config, &database, &host).await?;
        }
        Command::Audit(admin) => {
            let (Context { config, database }, host) = Context::hosted(&options, &admin).await?;
            lastevent_auditor::run(&config, &database, &host).await?;
        }
        Command::Serve { listen, admin } => {
            let (Context { config, database }, host) = Context::hosted(&options, &admin).await?;
            lastevent_history::serve(&config, &database, &host, listen).await?;
        }
        Command::Ask(question) => question.run(&context().await?).await?,

        Command::Status(args) => return args.run(&context().await?).await,
        Command::Doctor(args) => return Ok(args.run(&options.load_config()?).await),
        Command::Replay(args) => return args.run(&context().await?).await,
        Command::Tail(args) => args.run(&context().await?).await?,
        Command::Parked(args) => args.run(&context().await?).await?,
        Command::Resync(args) => args.run(&context().await?).await?,
        Command::Baseline(args) => args.run(&context().await?).await?,
        Command::Forget(args) => args.run(&context().await?).await?,

        Command::Verify(args) => return args.run(&options).await,
        Command::Head(args) => args.run(&context().await?).await?,
        Command::Keygen(args) => args.run()?,
        Command::Erase(args) => args.run(&context().await?).await?,
        Command::Prune(args) => args.run(&context().await?).await?,

        Command::Asyncapi => {
            let config = options.load_config()?;
            output::json(&AsyncApi::new(&config.mongodb.database, &config)?.finish());
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "lastevent", &mut script);
            output::line(String::from_utf8_lossy(&script));
        }
    }
    Ok(ExitCode::SUCCESS)
}
