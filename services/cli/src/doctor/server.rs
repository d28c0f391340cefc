//! Checks of the deployment and the database as a whole.

use lastevent::bson::rawdoc;
use lastevent::core::raw::Value;
use lastevent::mongodb::Database;
use lastevent::stream::{Status, StreamStatus};
use lastevent::{Config, Error, Result, mongo};

use super::{Passed, Worker};
use crate::output;

/// Images that expire sooner than this are lost in an outage that the oplog would bridge.
const MIN_IMAGE_SECONDS: i64 = 24 * 3600;

pub(super) async fn kind_and_version(database: &Database) -> Result<Passed> {
    mongo::cluster_time(database).await?;
    let hello = mongo::run(database, rawdoc! { "hello": 1 }).await?;
    let build = mongo::run(database, rawdoc! { "buildInfo": 1 }).await?;
    let kind = hello.get_str("setName").map_or("sharded cluster".into(), |name| format!("replica set {name}"));
    Ok(Passed::Ok(format!("MongoDB {}, {kind}", build.get_str("version")?)))
}

pub(super) async fn oplog(database: &Database) -> Result<Passed> {
    let status = Status::read(database).await?;
    if let Some(warning) = status.warnings.first() {
        let (cause, remedy) = warning.rsplit_once(". ").unwrap_or((warning, "See `lastevent status`"));
        return Err(Error::stop(cause, remedy.trim_end_matches('.')));
    }
    Ok(match status.oplog_window_seconds {
        Some(window) => Passed::Ok(format!("keeps about {} of changes", output::duration(window))),
        None => Passed::Unknown("not visible through mongos, or without serverStatus and collStats"),
    })
}

pub(super) async fn image_expiry(database: &Database) -> Result<Passed> {
    let admin = database.client().database("admin");
    let Ok(reply) = mongo::run(&admin, rawdoc! { "getClusterParameter": "changeStreamOptions" }).await else {
        return Ok(Passed::Unknown("reading it needs the getClusterParameter action"));
    };
    let options = Value::from(&reply).get("clusterParameters").and_then(|parameters| parameters.items().next());
    let expiry = options.and_then(|options| options.get("preAndPostImages")?.get("expireAfterSeconds")?.as_integer());
    match expiry {
        None => Ok(Passed::Ok("images last as long as the oplog".into())),
        Some(seconds @ MIN_IMAGE_SECONDS..) => Ok(Passed::Ok(format!("images last {}", output::duration(seconds)))),
        Some(seconds) => Err(Error::stop(
            format!("images expire after {}, so a worker that lags more records gaps", output::duration(seconds)),
            "Run db.adminCommand({ setClusterParameter: { changeStreamOptions: \
             { preAndPostImages: { expireAfterSeconds: 'off' } } } })",
        )),
    }
}

/// Streams that nobody runs and that this config would not start.
pub(super) async fn retired_streams(config: &Config, database: &Database, workers: &[Worker]) -> Result<Passed> {
    let is_retired = |stream: &StreamStatus| {
        let named = config.collection(&stream.collection).ok();
        match workers.iter().find(|worker| worker.name() == stream.worker) {
            // A config without [rabbitmq] may be another role's, so that does not retire the publisher.
            Some(Worker::Publish) => !named.is_some_and(|named| named.publish),
            Some(Worker::Audit) => !named.is_some_and(|named| named.audit),
            // The config does not list projections, only their collections.
            None => workers == Worker::ALL && named.is_none(),
        }
    };
    let streams = Status::read(database).await?.streams;
    let retired = streams.iter().filter(|stream| stream.owner.is_none() && is_retired(stream));
    let mut commands: Vec<_> =
        retired.map(|stream| format!("`lastevent forget {} {}`", stream.worker, stream.collection)).collect();
    commands.dedup();
    if commands.is_empty() {
        return Ok(Passed::Ok("none".into()));
    }
    Err(Error::stop(
        "the database has streams that nobody runs and that the config does not name",
        format!("Put them back in the config, or run {}", commands.join(" and ")),
    ))
}
