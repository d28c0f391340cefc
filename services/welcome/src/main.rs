//! The `welcome` binary: a voucher for each new customer, and a count of each customer's events.

mod activity;
mod voucher;

use std::process::ExitCode;

use clap::Parser;
use lastevent::consumer::{Consumer, Kind};
use lastevent::host::{self, Admin, Host};
use lastevent::{Command, Request, Result, Store, mongo};
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Issues a voucher to each new customer. It consumes the queue EXCHANGE.welcome
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    admin: Admin,
    #[command(flatten)]
    options: host::Options,
}

/// As much of the other service's events as this one needs.
#[derive(Deserialize)]
enum CustomerEvent {
    Registered,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.options.init_logging();
    host::run(async { run(cli).await.map(|()| ExitCode::SUCCESS) })
}

async fn run(cli: Cli) -> Result<()> {
    let config = cli.options.load_config()?;
    let (rabbitmq, host) = (config.rabbitmq()?, Host::start(&cli.admin).await?);
    let database = config.mongodb.connect().await?;
    let opened = host.outlast_outages(|| async {
        mongo::ensure_collection(&database, activity::COLLECTION).await?;
        Store::open(&database).await
    });
    let Some(vouchers) = opened.await? else { return Ok(()) };
    let issue = Command::create("issue", voucher::issue);

    let consumer = Consumer::new(rabbitmq, &database, format!("{}.welcome", rabbitmq.exchange));
    let consuming =
        consumer.follow("customer").reporting_to(&host.health).run(host.shutdown(), async |message, session| {
            match message.kind {
                Kind::Event(CustomerEvent::Registered) => {
                    // A command commits by itself, so here it is the idempotency key that stops a second voucher.
                    let request = Request::with_new_id(voucher::Issue { customer_id: message.entity_id.clone() });
                    vouchers.execute(&issue, request.actor("welcome").caused_by(message)).await?;
                }
                Kind::Gap => {
                    tracing::warn!(id = message.id, "events are missing, so a customer may lack a voucher");
                    return Ok(());
                }
                // Nothing here holds a customer's values, so an erasure only counts.
                Kind::Erasure | Kind::Other | Kind::Omitted => {}
            }
            activity::count(&database, message, session).await
        });
    consuming.await
}
