//! The ceilings: the least that a program can do to move a change stream somewhere else.

pub mod consume;
mod copy;
mod count;
mod relay;
pub mod upsert;

use anyhow::Result;
use bson::{RawDocument, Timestamp, doc};
use futures_util::{Stream, StreamExt, stream};
use mongodb::raw_batch_cursor::RawBatch;
use mongodb::{Client, Database};
use tokio::sync::mpsc;

/// Small enough for reading and writing to overlap.
const BATCH_SIZE: u32 = 2000;

#[derive(clap::Subcommand)]
pub enum Job {
    #[command(hide = true)]
    Upsert(Source),
    /// No ceiling, but the projection that is measured beside `Upsert`.
    #[command(hide = true)]
    Project { config: String },
    #[command(hide = true)]
    Relay {
        rabbit_uri: String,
        #[command(flatten)]
        source: Source,
    },
    #[command(hide = true)]
    Copy(Source),
    #[command(hide = true)]
    Consume {
        kind: consume::Kind,
        #[command(flatten)]
        settings: consume::Settings,
    },
    #[command(hide = true)]
    Scan(Source),
    #[command(hide = true)]
    Count(Source),
}

#[derive(clap::Args)]
pub struct Source {
    mongo_uri: String,
    database: String,
    start_time: u32,
    start_increment: u32,
    collections: Vec<String>,
}

impl Job {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Upsert(source) => upsert::run(&source).await,
            Self::Project { config } => {
                let host = lastevent::host::Host::start(&Default::default()).await?;
                Ok(upsert::projection(&lastevent::Config::parse(&config)?).await?.run(host.shutdown()).await?)
            }
            Self::Relay { rabbit_uri, source } => relay::run(&source, &rabbit_uri).await,
            Self::Consume { kind, settings } => settings.run(kind).await,
            Self::Copy(source) => copy::run(&source).await,
            Self::Scan(source) => copy::scan(&source).await,
            Self::Count(source) => count::run(&source).await,
        }
    }
}

impl Source {
    async fn connect(&self) -> Result<Database> {
        Ok(Client::with_uri_str(&self.mongo_uri).await?.database(&self.database))
    }

    /// Raw batches with both images, read one ahead of the caller.
    async fn batches(&self, database: &Database) -> Result<impl Stream<Item = mongodb::error::Result<RawBatch>>> {
        let pipeline = [
            doc! { "$changeStream": {
                "fullDocument": "whenAvailable",
                "fullDocumentBeforeChange": "whenAvailable",
                "startAtOperationTime": Timestamp { time: self.start_time, increment: self.start_increment },
            } },
            doc! { "$match": { "ns.coll": { "$in": &self.collections } } },
        ];
        let mut cursor = database.aggregate(pipeline).batch_size(BATCH_SIZE).batch().await?;
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Some(batch) = cursor.next().await
                && sender.send(batch).await.is_ok()
            {}
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)))
    }
}

fn changes(batch: &RawBatch) -> Result<Vec<&RawDocument>> {
    let values = batch.doc_slices()?.into_iter();
    Ok(values.filter_map(|value| value.map(|value| value.as_document()).transpose()).collect::<Result<_, _>>()?)
}
