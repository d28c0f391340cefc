//! A backlog of changes, into an empty trail with all its indexes.

use anyhow::{Result, ensure};
use bson::{Document, doc};
use futures_util::TryStreamExt;
use mongodb::Collection;

use crate::backlog::{Backlog, Workload};
use crate::contender::Contender::{Auditor, Copy};
use crate::customer::serial_in;
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::report::Target::AtLeast;
use crate::report::{Figure, Results};
use crate::shop::Servers;

pub async fn run(plan: &Plan) -> Result<Results> {
    let servers = Servers::start().await?;
    let Backlog { shop, warm_up, total } = Backlog::write(&servers, plan, Workload::STANDARD).await?;
    let trail = shop.collection(&format!("{}_audit", shop.collections[0]));
    let indexes: Vec<_> = trail.list_indexes().await?.try_collect().await?;

    let results = plan.alternate(&[Auditor, Copy], async |contender, _| {
        trail.drop().await?;
        trail.create_indexes(indexes.clone()).await?;
        let running = contender.start(&shop).await?;
        let length = async || Ok(trail.estimated_document_count().await?.try_into()?);
        let mut figures = meter::throughput(&running.process, warm_up, total, length).await?;
        running.process.terminate().await?;

        holds_each_change_once(&trail, total).await?;
        figures.push(Figure::new("bytes per entry", shop.average_bytes(trail.name()).await?.into()));
        Ok(figures)
    });
    Ok(results.await?.target(RATE, Copy, AtLeast(0.8)))
}

async fn holds_each_change_once(trail: &Collection<Document>, total: usize) -> Result<()> {
    let entries = trail.find(doc! {}).projection(doc! { "commandId": 1 }).await?;
    let serial = |entry: Document| serial_in(entry.get_str("commandId").ok()?.as_bytes());
    let mut serials: Vec<_> = entries.map_ok(serial).try_collect().await?;
    serials.sort_unstable();
    ensure!(serials.into_iter().eq((0..total).map(Some)), "the trail does not hold each of {total} changes once");
    Ok(())
}
