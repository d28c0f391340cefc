//! The publisher: change stream to RabbitMQ.

mod broker;
mod destination;
mod message;
pub mod parked;
mod publisher;
pub mod replay;
mod sender;

use lastevent::host::Host;
use lastevent::mongodb::Database;
use lastevent::stream::{Start, Worker};
use lastevent::{Action, Config, Error, Result};

pub use broker::Broker;
pub use destination::Destination;

use parked::Parking;
use publisher::Publisher;

/// The worker's name in leases and checkpoints.
pub const WORKER: &str = "publish";

/// The worker for the collections that the config publishes, if there are any.
pub fn worker(config: &Config, database: &Database) -> Result<Option<Worker>> {
    let mut worker = None;
    for collection in config.collections.iter().filter(|collection| collection.publish) {
        collection.publish_fields()?;
        let so_far = worker.unwrap_or_else(|| Worker::new(database, WORKER));
        worker = Some(so_far.follow(collection.clone(), Start::Now, collection.partitions));
    }
    Ok(worker)
}

/// Publishes until the host is told to stop.
pub async fn run(config: &Config, database: &Database, host: &Host) -> Result<()> {
    let broker = Broker::new(config.rabbitmq()?);
    let worker = worker(config, database)?
        .ok_or_else(|| Error::stop("the config has no collection to publish", "Add a [[collection]]"))?;
    let worker = worker.reporting_to(&host.health, &host.replica);
    // A wrong password should end the process at once, but an outage must not delay the starting position.
    let wrong_settings = async {
        match broker.channel().await {
            Err(error) if error.action == Action::Stop => error,
            _ => std::future::pending().await,
        }
    };
    let for_streams = broker.clone();
    let open = move |stream| std::future::ready(Ok(Publisher::new(stream, &for_streams)));
    let published = config.collections.iter().filter(|collection| collection.publish);
    let (parking, names) = (Parking::new(database), Vec::from_iter(published.map(|collection| &*collection.name)));
    tokio::select! {
        never = parking.export(&names) => never,
        error = wrong_settings => Err(error),
        outcome = worker.run(open, host.shutdown()) => outcome,
    }
}
