//! A backlog of changes, into a quorum queue that nobody reads meanwhile.

use anyhow::{Result, ensure};

use crate::backlog::{Backlog, Workload};
use crate::contender::Contender::{self, Publisher, Relay};
use crate::meter::{self, CPU, MEMORY, RATE};
use crate::plan::Plan;
use crate::queue::Queue;
use crate::report::Results;
use crate::report::Target::{AtLeast, AtMost};
use crate::shop::Servers;

pub const SMALL: Workload = Workload { document_bytes: 200, ..Workload::STANDARD };
pub const LARGE: Workload = Workload { document_bytes: 100_000, events: 8000, ..Workload::STANDARD };
pub const INSERTS: Workload = Workload { update_percent: 0, ..Workload::STANDARD };
/// Fewer events, since keeping an entity's order costs a round trip to the broker for each.
pub const HOT: Workload = Workload { entities: 1, events: 100_000, ..Workload::STANDARD };
pub const COLLECTIONS: Workload = Workload { collections: 100, ..Workload::STANDARD };
pub const LONG: Workload = Workload { events: 10 * Workload::STANDARD.events, ..Workload::STANDARD };

const DEBEZIUM: Contender = Contender::Debezium(&[]);
/// Its usual batches of documents this large would not fit its heap.
const DEBEZIUM_FOR_LARGE: Contender = Contender::Debezium(&["max.batch.size=32", "max.queue.size=128"]);

pub async fn standard(plan: &Plan) -> Result<Results> {
    Ok(run(plan, Workload::STANDARD)
        .await?
        .target(RATE, DEBEZIUM, AtLeast(2.5))
        .target(RATE, Relay, AtLeast(0.85))
        .target(CPU, DEBEZIUM, AtMost(1.0 / 6.0))
        .target(MEMORY, DEBEZIUM, AtMost(0.1)))
}

pub async fn run(plan: &Plan, workload: Workload) -> Result<Results> {
    let servers = Servers::start().await?;
    let Backlog { shop, warm_up, total } = Backlog::write(&servers, plan, workload).await?;
    let debezium = if workload.document_bytes < LARGE.document_bytes { DEBEZIUM } else { DEBEZIUM_FOR_LARGE };

    plan.alternate(&[Publisher, debezium, Relay], async |contender, run| {
        let queue = Queue::declare(&servers.rabbit).await?;
        let running = contender.start(&shop).await?;
        let figures = meter::throughput(&running.process, warm_up, total, async || queue.depth().await).await?;
        running.process.terminate().await?;

        let depth = queue.depth().await?;
        ensure!(depth == total, "{total} changes became {depth} messages");
        // Reading every message takes longer than publishing it, so later runs are only counted.
        if run == 1 {
            let mut arrivals = queue.consume().await?;
            arrivals.of(0..total).await?;
            arrivals.close().await?;
        }
        queue.delete().await?;
        Ok(figures)
    })
    .await
}
