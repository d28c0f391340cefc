//! The audit worker, which turns the change stream into a sealed trail, and the operator's work on
//! that trail: [`Head`], [`verify`], [`erase`] and [`prune`].

mod anchor;
mod auditor;
mod erase;
pub mod export;
mod head;
mod keys;
mod prune;
mod record;
mod streams;
mod vanished;
mod verify;
mod witness;

use std::path::Path;

use lastevent::host::Host;
use lastevent::mongodb::Database;
use lastevent::stream::{Start, Worker};
use lastevent::{Config, Error, Result, Trail};
use tokio_util::task::AbortOnDropHandle;

use auditor::Auditor;
pub use auditor::noted_tip;
pub use erase::{Erased, Erasure, erase};
pub use head::Head;
pub use keys::{PublicKeys, SigningKey};
pub use prune::{Prune, Pruned, prune};
pub use record::Order;
pub use verify::{
    Checks, ErasureRecord, Finding, Kind, LiveCounts, Place, Progress, PruneRecord, Report, Signature, verify,
    verify_export,
};
use witness::Witness;

/// Some editors and shells begin a file with it.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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
    let witness = Witness::configured(config)?;
    let prepared = host.outlast_outages(|| async {
        worker.prepare().await?;
        prepare_trails(config, database).await
    });
    let Some(()) = prepared.await? else { return Ok(()) };
    let audited = config.collections.iter().filter(|collection| collection.audit).cloned().collect();
    let _witness = witness.map(|witness| AbortOnDropHandle::new(tokio::spawn(witness.run(database.clone(), audited))));
    worker.run(Auditor::open, host.shutdown()).await
}

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::stop(format!("cannot read {} ({error})", path.display()), "Check the path and its permissions")
}
