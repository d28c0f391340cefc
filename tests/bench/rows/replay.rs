//! `lastevent replay` of a whole trail into a quorum queue, beside a bare relay of the same changes.

use anyhow::{Result, ensure};

use crate::backlog::{Backlog, Workload};
use crate::contender::Contender::{Relay, Replayer};
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::queue::Queue;
use crate::report::Results;
use crate::report::Target::AtLeast;
use crate::shop::Servers;

pub const STANDARD: Workload = Workload { events: 100_000, ..Workload::STANDARD };
pub const LONG: Workload = Workload { events: 10 * STANDARD.events, ..STANDARD };

pub async fn run(plan: &Plan, workload: Workload) -> Result<Results> {
    let servers = Servers::start().await?;
    let backlog = Backlog::write(&servers, plan, workload).await?;
    backlog.audit().await?;
    let Backlog { shop, warm_up, total } = backlog;

    let results = plan.alternate(&[Replayer, Relay], async |contender, _| {
        let queue = Queue::declare(&servers.rabbit).await?;
        let running = contender.start(&shop).await?;
        let figures = match contender {
            // It ends by itself, so its time includes its start.
            Replayer => meter::whole_run(&running.process, total).await?,
            _ => meter::throughput(&running.process, warm_up, total, async || queue.depth().await).await?,
        };
        drop(running);

        let depth = queue.depth().await?;
        ensure!(depth == total, "{total} entries became {depth} messages");
        queue.delete().await?;
        Ok(figures)
    });
    Ok(results.await?.target(RATE, Relay, AtLeast(0.6)))
}
