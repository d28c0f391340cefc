//! A backlog of changes, or the documents that already exist, into an empty trail with all its indexes.

use anyhow::{Result, ensure};
use bson::{Document, doc};
use futures_util::TryStreamExt;
use mongodb::Collection;

use crate::backlog::{Backlog, Workload};
use crate::contender::Contender::{self, Auditor, Copy, Scan};
use crate::customer::serial_in;
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::report::Target::AtLeast;
use crate::report::{Figure, Results};
use crate::shop::Servers;

pub async fn run(plan: &Plan) -> Result<Results> {
    let servers = Servers::start().await?;
    let backlog = Backlog::write(&servers, plan, Workload::STANDARD).await?;
    let results = fill_trail(plan, backlog, Copy, holds_each_change_once).await?;
    Ok(results.target(RATE, Copy, AtLeast(0.8)))
}

pub async fn baseline(plan: &Plan, entities: usize) -> Result<Results> {
    let servers = Servers::start().await?;
    let inserts = Workload { events: entities, update_percent: 0, ..Workload::STANDARD };
    let mut backlog = Backlog::write(&servers, plan, inserts).await?;
    backlog.shop.start_with_baseline().await?;
    Ok(fill_trail(plan, backlog, Scan, holds_each_entity_once).await?.target(RATE, Scan, AtLeast(0.6)))
}

async fn fill_trail(
    plan: &Plan,
    Backlog { shop, warm_up, total }: Backlog,
    ceiling: Contender,
    check: impl AsyncFn(&Collection<Document>, usize) -> Result<()>,
) -> Result<Results> {
    let trail = shop.collection(&format!("{}_audit", shop.collections[0]));
    let indexes: Vec<_> = trail.list_indexes().await?.try_collect().await?;

    let contenders = [Auditor, ceiling];
    let results = plan.alternate(&contenders, async |contender, _| {
        trail.drop().await?;
        trail.create_indexes(indexes.clone()).await?;
        let running = contender.start(&shop).await?;
        let length = async || Ok(trail.estimated_document_count().await?.try_into()?);
        let mut figures = meter::throughput(&running.process, warm_up, total, length).await?;
        running.process.terminate().await?;

        check(&trail, total).await?;
        figures.push(Figure::new("bytes per entry", shop.average_bytes(trail.name()).await?.into()));
        Ok(figures)
    });
    results.await
}

async fn holds_each_change_once(trail: &Collection<Document>, total: usize) -> Result<()> {
    let entries = trail.find(doc! {}).projection(doc! { "commandId": 1 }).await?;
    let serial = |entry: Document| serial_in(entry.get_str("commandId").ok()?.as_bytes());
    let mut serials: Vec<_> = entries.map_ok(serial).try_collect().await?;
    serials.sort_unstable();
    ensure!(serials.into_iter().eq((0..total).map(Some)), "the trail does not hold each of {total} changes once");
    Ok(())
}

async fn holds_each_entity_once(trail: &Collection<Document>, total: usize) -> Result<()> {
    let once = [
        doc! { "$group": { "_id": "$entityId", "operations": { "$push": "$operation" } } },
        doc! { "$match": { "operations": ["baseline"] } },
        doc! { "$count": "entities" },
    ];
    let counted = trail.aggregate(once).await?.try_next().await?.unwrap_or_default();
    ensure!(counted.get_i32("entities")? as usize == total, "the trail does not hold each of {total} entities once");
    Ok(())
}
