//! `lastevent verify` of a whole trail, beside reading it and checking nothing.

use anyhow::{Result, ensure};

use crate::backlog::{Backlog, Workload};
use crate::contender::Contender::{Count, Verifier};
use crate::meter::{self, RATE};
use crate::plan::Plan;
use crate::report::Results;
use crate::report::Target::AtLeast;
use crate::shop::Servers;

pub async fn run(plan: &Plan, events: usize) -> Result<Results> {
    let servers = Servers::start().await?;
    let backlog = Backlog::write(&servers, plan, Workload { events, ..Workload::STANDARD }).await?;
    backlog.audit().await?;
    let Backlog { shop, total, .. } = backlog;

    let results = plan.alternate(&[Verifier, Count], async |contender, _| {
        let running = contender.start(&shop).await?;
        let figures = meter::whole_run(&running.process, total).await?;
        let report: serde_json::Value = serde_json::from_str(&running.process.log())?;
        ensure!(report["entries"] == total, "it read {} of {total} entries", report["entries"]);
        Ok(figures)
    });
    Ok(results.await?.target(RATE, Count, AtLeast(0.6)))
}
