//! `make demo` and `make dev`: the project's binaries on servers of their own.

mod demo;
mod dev;
mod seed;
mod shop;

use std::path::PathBuf;

use clap::Parser;

/// Runs lastevent and its reference service on a throwaway MongoDB and RabbitMQ
#[derive(Parser)]
enum Cli {
    /// Follow a few commands to a queue and to the audit trail, then clean up
    Demo,
    /// Keep everything running, with a made-up history, until Ctrl-C
    Dev {
        /// Where to write the config files
        #[arg(long, default_value = ".local")]
        folder: PathBuf,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Cli::parse() {
        Cli::Demo => demo::run().await,
        Cli::Dev { folder } => dev::run(&folder).await,
    }
}
