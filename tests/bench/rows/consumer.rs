//! A full quorum queue, into a collection with a document for each event.

use std::process::Command;

use anyhow::{Result, ensure};
use bson::doc;
use clap::ValueEnum;
use futures_util::TryStreamExt;
use lapin::options::QueueDeclareOptions;
use lastevent::consumer::INBOX_COLLECTION;
use lastevent_stack::{Process, wait_for};

use crate::backlog::{Backlog, Workload};
use crate::bare::consume::{COLLECTION, Kind, QUEUE, Settings};
use crate::contender::Contender::Publisher;
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::report::Results;
use crate::report::Target::AtLeast;
use crate::shop::Servers;

pub const STANDARD: Workload = Workload { events: 30_000, ..Workload::STANDARD };
pub const LONG: Workload = Workload { events: 10 * STANDARD.events, ..STANDARD };

pub async fn run(plan: &Plan, workload: Workload) -> Result<Results> {
    let servers = Servers::start().await?;
    let Backlog { shop, warm_up, total } = Backlog::write(&servers, plan, workload).await?;
    let settings = Settings {
        mongo_uri: shop.mongo_uri.clone(),
        rabbit_uri: shop.rabbit_uri.clone(),
        database: shop.database.name().into(),
        entity: shop.collections[0].clone(),
    };
    let (effects, connection) = (shop.collection(COLLECTION), servers.rabbit.connect().await?);
    let channel = connection.create_channel().await?;
    let passive = QueueDeclareOptions { passive: true, ..Default::default() };
    let queue = async || channel.queue_declare(QUEUE.into(), passive, Default::default()).await;
    let depth = async || Ok(queue().await?.message_count().try_into()?);

    let results = plan.alternate(&[Kind::Library, Kind::Bare], async |kind, _| {
        effects.drop().await?;
        shop.collection(INBOX_COLLECTION).drop().await?;
        shop.database.create_collection(COLLECTION).await?;
        settings.consumer().await?.0.prepare().await?;
        let publisher = Publisher.start(&shop).await?;
        meter::reach(&publisher.process, total, &depth).await?;
        publisher.process.terminate().await?;

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["consume", kind.to_possible_value().expect("none is skipped").get_name()]);
        command.args([&settings.mongo_uri, &settings.rabbit_uri, &settings.database, &settings.entity]);
        let process = Process::spawn(command)?;
        let written = async || Ok(effects.estimated_document_count().await?.try_into()?);
        let figures = meter::throughput(&process, warm_up, total, written).await?;
        // The quick count includes the last transactions before they commit.
        meter::reach(&process, total, &async || Ok(effects.count_documents(doc! {}).await?.try_into()?)).await?;
        process.terminate().await?;
        wait_for("the consumer to be gone", async || queue().await.ok().filter(|queue| queue.consumer_count() == 0))
            .await?;
        channel.queue_delete(QUEUE.into(), Default::default()).await?;

        let events = [doc! { "$group": { "_id": "$event" } }, doc! { "$count": "events" }];
        let events = effects.aggregate(events).await?.try_next().await?.unwrap_or_default().get_i32("events")?;
        ensure!([events as usize, written().await?] == [total; 2], "not each of {total} events took effect once");
        Ok(figures)
    });
    Ok(results.await?.target(RATE, Kind::Bare, AtLeast(0.6)))
}
