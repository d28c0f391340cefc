//! The `customers` binary: commands, queries or both behind one address.

use std::net::SocketAddr;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use customers::customer::Customer;
use customers::{commands, queries};
use lastevent::host::{self, Admin, Host};
use lastevent::http::{Access, Api};
use lastevent::{Entity, Result, mongo};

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
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.options.init_logging();
    host::exit_code(run(cli).await)
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let config = cli.options.load_config()?;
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
        api = api.queries(queries::queries(&database));
    }
    host.serve(listener, access.protect(api.into_router())).await?;
    Ok(ExitCode::SUCCESS)
}
