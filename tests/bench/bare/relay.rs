//! Publishes each post-image as it came, persistent and confirmed: no diff, no JSON, no checkpoint.

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesOrdered;
use lapin::options::BasicPublishOptions;
use lapin::{BasicProperties, Confirmation, Connection, PublisherConfirm};
use tokio::sync::mpsc;

use super::{Source, changes};
use crate::shop::EXCHANGE;

/// Publishes that are polled together share their writes to the socket.
const BURST: usize = 250;
const UNCONFIRMED_BURSTS: usize = 16;
const PERSISTENT: u8 = 2;

pub async fn run(source: &Source, rabbit_uri: &str) -> Result<()> {
    let (sender, receiver) = mpsc::channel(UNCONFIRMED_BURSTS);
    tokio::try_join!(publish(source, rabbit_uri, sender), confirm(receiver))?;
    Ok(())
}

async fn publish(source: &Source, rabbit_uri: &str, unconfirmed: mpsc::Sender<Vec<PublisherConfirm>>) -> Result<()> {
    let connection = Connection::connect(rabbit_uri, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };

    let database = source.connect().await?;
    let mut batches = source.batches(&database).await?;
    while let Some(batch) = batches.try_next().await? {
        for burst in changes(&batch)?.chunks(BURST) {
            let mut publishes = FuturesOrdered::new();
            for change in burst {
                let body = change.get_document("fullDocument")?.as_bytes();
                let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
                let key = "customer.Changed".into();
                publishes.push_back(channel.basic_publish(EXCHANGE.into(), key, mandatory, body, properties));
            }
            unconfirmed.send(publishes.try_collect().await?).await?;
        }
    }
    Ok(())
}

async fn confirm(mut unconfirmed: mpsc::Receiver<Vec<PublisherConfirm>>) -> Result<()> {
    while let Some(burst) = unconfirmed.recv().await {
        for confirmation in try_join_all(burst).await? {
            ensure!(matches!(confirmation, Confirmation::Ack(None)), "the broker refused a message");
        }
    }
    Ok(())
}
