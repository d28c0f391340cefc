//! Consumers that insert a document for each message: the library's, and the least that does the same.

use std::fmt::{self, Display};

use anyhow::Result;
use bson::{Document, doc};
use futures_util::TryStreamExt;
use lapin::Connection;
use lastevent::Config;
use lastevent::consumer::{Consumer, Message};
use mongodb::Client;
use serde::Deserialize;

use crate::shop::EXCHANGE;

pub const QUEUE: &str = "effects";
pub const COLLECTION: &str = "effects";

/// As many as the library holds by default.
const PREFETCH: u16 = 512;
const WRITES_AT_ONCE: usize = 64;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Library,
    /// Majority writes, each acknowledged when done: no inbox, no transaction, no order.
    Bare,
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Library => "lastevent",
            Self::Bare => "bare consume",
        })
    }
}

#[derive(clap::Args)]
pub struct Settings {
    pub mongo_uri: String,
    pub rabbit_uri: String,
    pub database: String,
    pub entity: String,
}

impl Settings {
    pub async fn run(&self, kind: Kind) -> Result<()> {
        match kind {
            Kind::Library => self.with_library().await,
            Kind::Bare => self.bare().await,
        }
    }

    pub async fn consumer(&self) -> Result<(Consumer, mongodb::Database)> {
        let Self { mongo_uri, rabbit_uri, database, entity } = self;
        let config = Config::parse(&format!(
            "mongodb = {{ uri = {mongo_uri:?}, database = {database:?} }}\n\
             rabbitmq = {{ uri = {rabbit_uri:?}, exchange = {EXCHANGE:?} }}"
        ))?;
        let database = config.mongodb.connect().await?;
        Ok((Consumer::new(config.rabbitmq()?, &database, QUEUE).follow(entity), database))
    }

    async fn with_library(&self) -> Result<()> {
        let (consumer, database) = self.consumer().await?;
        let effects = database.collection(COLLECTION);
        let consuming = consumer.run(std::future::pending(), async |message: &Message<()>, session| {
            effects.insert_one(effect(&message.id, &message.entity_id)).session(session).await?;
            Ok(())
        });
        Ok(consuming.await?)
    }

    async fn bare(&self) -> Result<()> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            id: &'a str,
            subject: &'a str,
        }
        let uri = format!("{}&maxPoolSize={WRITES_AT_ONCE}", self.mongo_uri);
        let effects = lastevent::mongo::durable(&Client::with_uri_str(uri).await?.database(&self.database), COLLECTION);
        let connection = Connection::connect(&self.rabbit_uri, Default::default()).await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let deliveries = channel.basic_consume(QUEUE.into(), "".into(), Default::default(), Default::default()).await?;
        let consuming = deliveries.err_into().try_for_each_concurrent(WRITES_AT_ONCE, async |delivery| {
            let Envelope { id, subject } = serde_json::from_slice(&delivery.data)?;
            effects.insert_one(effect(id, subject)).await?;
            delivery.ack(Default::default()).await?;
            Ok(())
        });
        consuming.await
    }
}

fn effect(event_id: &str, entity_id: &str) -> Document {
    doc! { "event": event_id, "customer": entity_id }
}
