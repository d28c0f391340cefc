//! Measures lastevent beside its rivals and the servers' ceilings, and prints a Markdown table.

mod backlog;
mod bare;
mod contender;
mod customer;
mod meter;
mod plan;
mod queue;
mod report;
mod rows;
mod shop;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::plan::Plan;
use crate::rows::ROWS;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures the `lastevent` binary next to this one. Progress goes to standard error.
#[derive(Parser)]
#[command(name = "bench", args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The rows to measure [default: the main ones]
    #[arg(value_name = "ROW", value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// Measure the variants too
    #[arg(long, conflicts_with = "rows")]
    all: bool,
    #[command(flatten)]
    plan: Plan,
    #[command(subcommand)]
    bare: Option<bare::Job>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { rows, all, plan, bare } = Arguments::parse();
    if let Some(job) = bare {
        return job.run().await;
    }

    let chosen = ROWS.iter().filter(|row| match rows.as_slice() {
        [] => all || row.main,
        names => names.iter().any(|name| name == row.name),
    });
    println!("{plan}\n\n{}", report::HEADER);
    for row in chosen {
        eprintln!("{}:", row.name);
        let results = (row.run)(&plan).await;
        print!("{}", results.with_context(|| format!("row {} failed", row.name))?.lines(row.name));
    }
    Ok(())
}
