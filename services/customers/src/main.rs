//! The `customers` binary: commands, queries or both behind one address, or the read model's projection.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use customers::customer::Customer;
use customers::{commands, queries, summaries};
use lastevent::asyncapi::AsyncApi;
use lastevent::host::{self, Admin, Host};
use lastevent::http::{Access, Api};
use lastevent::{Config, Entity, Result, mongo};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The reference service of lastevent
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// What this process serves
    #[arg(value_enum, default_value = "all")]
    role: Role,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Where queries find their answers
    #[arg(long, value_enum, value_name = "SOURCE", default_value = "entities", env = "CUSTOMERS_READ_FROM")]
    read_from: Source,
    #[command(flatten)]
    projection: ProjectionOptions,
    /// Print an AsyncAPI 3 document of the events, and exit
    #[arg(long)]
    asyncapi: bool,
    #[command(flatten)]
    admin: Admin,
    #[command(flatten)]
    options: host::Options,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Role {
    All,
    Commands,
    Queries,
    /// Keep the read model up to date; run any number of replicas
    Project,
}

#[derive(Clone, Copy, ValueEnum)]
enum Source {
    /// The customers themselves, which show a command at once
    Entities,
    /// What `customers project` writes
    ReadModel,
}

#[derive(clap::Args)]
struct ProjectionOptions {
    /// For `project`: how many streams the replicas share
    #[arg(long, value_name = "N", default_value_t = 1)]
    partitions: usize,
    /// For `project`: raise it to rebuild the read model beside the current one
    #[arg(long, value_name = "N", default_value_t = summaries::VERSION)]
    model_version: u32,
    /// For `project`: build from this position in the audit trail [default: from a baseline]
    #[arg(long, value_name = "POSITION")]
    from_position: Option<i64>,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.options.init_logging();
    host::run(run(cli))
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let config = cli.options.load_config()?;
    if cli.role == Role::Project {
        return project(&cli, &config).await.map(|()| ExitCode::SUCCESS);
    }
    if cli.asyncapi {
        println!("{:#}", AsyncApi::new("customers", &config)?.entity::<Customer>()?.finish());
        return Ok(ExitCode::SUCCESS);
    }
    let access = Access::new(&config.auth)?;
    let listener = access.bind(cli.listen).await?;
    let host = Host::start(&cli.admin).await?;
    let database = config.mongodb.connect().await?;

    let mut api = Api::new("customers");
    if cli.role != Role::Queries {
        let opened = host.outlast_outages(|| async {
            mongo::ensure_indexes(&database, Customer::COLLECTION, queries::queries(&database).indexes()).await?;
            commands::open_store(&database).await
        });
        let Some(store) = opened.await? else { return Ok(ExitCode::SUCCESS) };
        api = commands::routes(api, &store);
    }
    if cli.role != Role::Commands {
        let source = if matches!(cli.read_from, Source::Entities) { Customer::COLLECTION } else { summaries::NAME };
        // A wrong login must end a rollout, not fail each request.
        let reading = host.outlast_outages(|| mongo::find_page(&database, source, 1, |_| {}));
        let Some(_) = reading.await? else { return Ok(ExitCode::SUCCESS) };
        api = api.queries(match cli.read_from {
            Source::Entities => queries::queries(&database),
            Source::ReadModel => queries::queries(&database).reading(summaries::NAME),
        });
    }
    host.serve(listener, access.protect(api.into_router())).await?;
    Ok(ExitCode::SUCCESS)
}

async fn project(cli: &Cli, config: &Config) -> Result<()> {
    let ProjectionOptions { partitions, model_version, from_position } = cli.projection;
    let host = Host::start(&cli.admin).await?;
    let mut projection = summaries::projection(config, &config.mongodb.connect().await?)?;
    if let Some(position) = from_position {
        projection = projection.from_position(position);
    }
    let projection = projection.version(model_version).partitions(partitions);
    projection.reporting_to(&host.health, &host.replica).run(host.shutdown()).await
}
