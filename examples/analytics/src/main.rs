//! An analytical read model outside MongoDB: one row per event, in Parquet files for DuckDB.
//!
//! Files cannot join MongoDB's transaction. Instead the checkpoint's note says how many rows there
//! were, and a new owner cuts off the rows after those, whose events are about to come again.

mod row;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use lastevent::bson::{Document, doc};
use lastevent::host::{self, Admin, Host};
use lastevent::stream::{Batch, Handler, Start, Stream, Worker};
use lastevent::{Error, Operation, Result};
use tokio::task::block_in_place;

use crate::row::Row;
use crate::table::Table;

/// Keeps the customers' events as Parquet files
#[derive(Parser)]
struct Cli {
    /// Where the files go
    folder: PathBuf,
    #[command(flatten)]
    admin: Admin,
    #[command(flatten)]
    options: host::Options,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.options.init_logging();
    host::run(async { run(cli).await.map(|()| ExitCode::SUCCESS) })
}

async fn run(Cli { folder, admin, options }: Cli) -> Result<()> {
    let config = options.load_config()?;
    let _lock = table::lock(&folder).map_err(unwritable)?;
    let host = Host::start(&admin).await?;
    Worker::new(&config.mongodb.connect().await?, "analytics")
        .follow(config.collection("customers")?.clone(), Start::Trail { after: 0 }, 1)
        .reporting_to(&host.health, &host.replica)
        .run(move |stream| std::future::ready(block_in_place(|| Analytics::open(stream, &folder))), host.shutdown())
        .await
}

struct Analytics {
    stream: Stream,
    table: Table,
    /// How many rows the batches so far have made.
    rows: usize,
}

impl Analytics {
    fn open(stream: Stream, folder: &Path) -> Result<Self> {
        let mut table = Table::open(folder).map_err(unwritable)?;
        let rows = match &stream.note {
            Some(note) => note.get_i64("rows")? as usize,
            None if stream.follows_gap => table.len(),
            None => 0,
        };
        if rows > table.len() || stream.note.is_none() && rows < table.len() {
            let remedy = "To rebuild, run `lastevent forget analytics customers` and name an empty folder";
            return Err(Error::stop(format!("the files in {} do not fit the checkpoint", folder.display()), remedy));
        }
        table.truncate(rows).map_err(unwritable)?;
        Ok(Self { stream, table, rows })
    }

    fn write(&mut self, batch: Batch<'_>) -> std::io::Result<()> {
        // A failed attempt may have left some of this batch.
        self.table.truncate(self.rows)?;
        let rows: Vec<_> = batch.events.iter().map(|event| Row::of(event, self.stream.collection.rules.json)).collect();
        let erasures =
            rows.iter().enumerate().filter(|(index, _)| batch.events[*index].operation == Operation::Erasure);
        let erased_before: std::collections::HashMap<_, _> =
            erasures.map(|(index, row)| (row.customer.clone(), self.rows + index)).collect();
        self.table.append(rows)?;
        if !erased_before.is_empty() {
            self.table.edit(|number, row| {
                if erased_before.get(&row.customer).is_some_and(|erasure| number < *erasure) {
                    row.erase();
                }
            })?;
        }
        self.rows = self.table.len();
        Ok(())
    }
}

impl Handler for Analytics {
    async fn handle(&mut self, batch: Batch<'_>) -> Result<()> {
        block_in_place(|| self.write(batch)).map_err(unwritable)
    }

    fn note(&self) -> Option<Document> {
        Some(doc! { "rows": self.rows as i64 })
    }
}

fn unwritable(error: std::io::Error) -> Error {
    Error::stop(format!("cannot keep the Parquet files: {error}"), "Give this process a folder of its own, with room")
}
