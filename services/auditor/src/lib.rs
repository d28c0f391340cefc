//! The audit worker: change stream to audit trail.

mod auditor;
mod vanished;

use lastevent::host::Host;
use lastevent::mongodb::Database;
use lastevent::stream::{Start, Worker};
use lastevent::{Config, Error, Result, Trail};

use auditor::Auditor;
pub use auditor::noted_tip;

/// The worker's name in leases and checkpoints.
pub const WORKER: &str = lastevent::trail::AUDIT_WORKER;

/// The worker for the collections that the config audits, if there are any.
pub fn worker(config: &Config, database: &Database) -> Option<Worker> {
    config.collections.iter().filter(|collection| collection.audit).fold(None, |worker, collection| {
        let start = if collection.baseline { Start::Baseline } else { Start::Now };
        // A hash chain has one end, so a trail has one partition.
        Some(worker.unwrap_or_else(|| Worker::new(database, WORKER)).follow(collection.clone(), start, 1))
    })
}

/// Creates the trails and their indexes, where they are missing.
pub async fn prepare_trails(config: &Config, database: &Database) -> Result<()> {
    for collection in config.collections.iter().filter(|collection| collection.audit) {
        let trail = Trail::new(database, collection);
        trail.prepare().await?;
        trail.tip().await?;
    }
    Ok(())
}

/// Writes the trails until the host is told to stop.
pub async fn run(config: &Config, database: &Database, host: &Host) -> Result<()> {
    let worker = worker(config, database)
        .ok_or_else(|| Error::stop("the config has no collection to audit", "Add a [[collection]]"))?;
    let worker = worker.reporting_to(&host.health, &host.replica);
    let prepared = host.outlast_outages(|| async {
        worker.prepare().await?;
        prepare_trails(config, database).await
    });
    match prepared.await? {
        Some(()) => worker.run(Auditor::open, host.shutdown()).await,
        None => Ok(()),
    }
}
