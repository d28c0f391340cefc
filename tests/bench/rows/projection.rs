//! A backlog of changes, into a read model with a document for each entity.

use anyhow::{Context, Result, ensure};
use bson::doc;
use lastevent::Config;
use lastevent::stream::Checkpoints;

use crate::backlog::{Backlog, Workload};
use crate::bare::upsert::{self, COLLECTION, COUNTER};
use crate::contender::Contender::{Projector, Upsert};
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::report::Results;
use crate::report::Target::AtLeast;
use crate::shop::{Servers, Shop};

pub const STANDARD: Workload = Workload { events: 100_000, ..Workload::STANDARD };
pub const LONG: Workload = Workload { events: 10 * STANDARD.events, ..STANDARD };

pub async fn run(plan: &Plan, workload: Workload) -> Result<Results> {
    let servers = Servers::start().await?;
    let Backlog { mut shop, warm_up, total } = Backlog::write(&servers, plan, workload).await?;
    start_before_the_backlog(&mut shop).await?;
    let copies = shop.collection(COLLECTION);
    let entities = shop.collection(&shop.collections[0]).count_documents(doc! {}).await?;
    let counted = async || {
        let counter = copies.find_one(doc! { "_id": COUNTER }).await?;
        Ok(usize::try_from(counter.map_or(Ok(0), |counter| counter.get_i64("events"))?)?)
    };

    let results = plan.alternate(&[Projector, Upsert], async |contender, _| {
        copies.drop().await?;
        shop.database.create_collection(COLLECTION).await?;
        let running = contender.start(&shop).await?;
        let figures = meter::throughput(&running.process, warm_up, total, &counted).await?;
        running.process.terminate().await?;

        ensure!(counted().await? == total, "not each of {total} events took effect once");
        ensure!(copies.count_documents(doc! {}).await? == entities + 1, "not each of {entities} entities has a copy");
        Ok(figures)
    });
    Ok(results.await?.target(RATE, Upsert, AtLeast(0.6)))
}

/// Gives the projection the place that `setup` gave the workers, instead of a baseline.
async fn start_before_the_backlog(shop: &mut Shop) -> Result<()> {
    let checkpoints = shop.collection(Checkpoints::COLLECTION);
    let first = checkpoints.find_one(doc! {}).await?.context("setup stored no checkpoint")?;
    upsert::projection(&Config::parse(&shop.config())?).await?.prepare().await?;
    let rewind = doc! { "$set": { "progress": first.get_document("progress")? } };
    checkpoints.update_one(doc! { "worker": COLLECTION }, rewind).await?;
    shop.remember_checkpoints().await
}
