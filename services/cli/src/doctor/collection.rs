//! Checks of one collection, its streams and its trail.

use lastevent::bson::doc;
use lastevent::config::Collection;
use lastevent::core::Gap;
use lastevent::mongodb::Database;
use lastevent::stream::Checkpoints;
use lastevent::{Error, Result, Trail, mongo};

use super::{Passed, Worker};
use crate::status::stamps::Stamps;

const RUN_SETUP: &str = "Run `lastevent setup`";

pub(super) async fn images(database: &Database, collection: &Collection) -> Result<Passed> {
    match mongo::collection_info(database, &collection.name).await? {
        None => Err(Error::stop(
            "the collection does not exist",
            "Check its name, or run `lastevent setup`; after a drop, `lastevent resync`",
        )),
        Some(info) if !info.keeps_images => {
            Err(Error::stop("pre-images are off, so every update and delete becomes a gap", RUN_SETUP))
        }
        Some(_) => Ok(Passed::Ok("on".into())),
    }
}

pub(super) async fn stamps(database: &Database, collection: &Collection) -> Result<Passed> {
    let stamps = Stamps::sample(database, collection).await?;
    stamps.check()?;
    let stamped = stamps.sampled - stamps.unstamped;
    Ok(Passed::Ok(format!("{stamped} of {} sampled documents are stamped", stamps.sampled)))
}

pub(super) async fn checkpoints(database: &Database, collection: &Collection, worker: Worker) -> Result<Passed> {
    let streams = doc! { "worker": worker.name(), "collection": &collection.name };
    let stored = Checkpoints::new(database).find(streams).await?;
    let Some(first) = stored.first() else {
        return Err(Error::stop("there is no starting position, so changes are being missed", RUN_SETUP));
    };
    if let Some(gap) = stored.iter().find_map(|checkpoint| checkpoint.stopped) {
        return Err(Error::broken(gap));
    }
    if stored.len() != first.partitions as usize {
        return Err(Error::stop("some partitions have no checkpoint", "Restore them from a backup"));
    }
    let uuid = mongo::collection_info(database, &collection.name).await?.map(|info| info.uuid);
    if stored.iter().any(|checkpoint| Some(checkpoint.collection_uuid) != uuid) {
        let cause = if uuid.is_some() { Gap::Replaced } else { Gap::Dropped };
        return Err(Error::stop(cause, "Run the worker until it has recorded the gap, then run `lastevent resync`"));
    }
    if let Some(note) = first.progress.note.as_ref().filter(|_| worker == Worker::Audit) {
        lastevent_auditor::noted_tip(&Trail::new(database, collection), note).await?;
    }
    Ok(Passed::Ok(format!("at {}", lastevent::Time(first.progress.position.time.date()))))
}

pub(super) async fn trail(database: &Database, collection: &Collection) -> Result<Passed> {
    if mongo::collection_info(database, &collection.trail).await?.is_none() {
        return Err(Error::stop("the trail does not exist", RUN_SETUP));
    }
    let trail = Trail::new(database, collection);
    let (existing, wanted) = (mongo::watched(trail.entries().list_index_names()).await?, Trail::indexes());
    let names = wanted.iter().filter_map(|index| index.get_str("name").ok());
    let missing: Vec<_> = names.filter(|name| !existing.iter().any(|existing| existing == name)).collect();
    if !missing.is_empty() {
        return Err(Error::stop(format!("indexes are missing: {}", missing.join(", ")), RUN_SETUP));
    }
    Ok(Passed::Ok(format!("indexed, and ends at position {}", trail.tip().await?.position)))
}
