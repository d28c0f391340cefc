//! `lastevent setup`.

use lastevent::{Error, Result};
use lastevent_publisher::Broker;

use crate::{Context, output};

pub async fn run(Context { config, database }: &Context) -> Result<()> {
    if config.collections.is_empty() {
        return Err(Error::stop("the config names no collection", "Add a [[collection]] with its name"));
    }
    let publisher = if config.rabbitmq.is_some() { lastevent_publisher::worker(config, database)? } else { None };
    // Positions first: from here on nothing is missed, whatever fails below.
    for worker in publisher.iter().chain(&lastevent_auditor::worker(config, database)) {
        worker.prepare().await?;
    }
    lastevent_auditor::prepare_trails(config, database).await?;
    lastevent::store::receipt::prepare(database).await?;
    if publisher.is_some() {
        Broker::new(config.rabbitmq()?).channel().await?;
    }
    let rows = config.collections.iter().map(|collection| {
        let exchange = match &config.rabbitmq {
            Some(rabbitmq) if collection.publish => format!("{} as {}.*", rabbitmq.exchange, collection.rules.entity),
            None if collection.publish => "no: the config has no [rabbitmq]".into(),
            _ => "no".into(),
        };
        [collection.name.clone(), exchange, if collection.audit { collection.trail.clone() } else { "no".into() }]
    });
    output::table(["COLLECTION", "PUBLISHED TO", "AUDITED IN"], rows);
    Ok(())
}
