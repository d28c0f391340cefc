//! `lastevent resync`, `baseline` and `forget`: an operator's changes to streams.

use lastevent::bson::doc;
use lastevent::stream::{Checkpoints, Leases, Notice};
use lastevent::{Error, Result};

use crate::{Context, output};

#[derive(clap::Args)]
pub struct Resync {
    /// [default: all in the config]
    collection: Option<String>,
}

impl Resync {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let chosen = self.collection.map(|name| config.collection(&name)).transpose()?;
        let (checkpoints, mut resumed, mut left_alone) = (Checkpoints::new(database), Vec::new(), Vec::new());
        for collection in chosen.map_or(&config.collections[..], std::slice::from_ref) {
            let streams = checkpoints.resync(&collection.name).await?;
            if !streams.is_empty() {
                // A stream that reads the trail passes a gap by itself.
                let others =
                    doc! { "collection": &collection.name, "_id": { "$nin": &streams }, "progress.trail": null };
                left_alone.extend(checkpoints.find(others).await?.into_iter().map(|checkpoint| checkpoint.stream));
            }
            resumed.extend(streams);
        }
        resumed.iter().for_each(|stream| output::line(format!("{stream} goes on from now, with a baseline")));
        if resumed.is_empty() {
            output::line("No stream is stopped.");
        }
        if resumed.is_empty() || !left_alone.is_empty() {
            left_alone.iter().for_each(|stream| output::line(format!("{stream} is not stopped, and is left alone")));
            output::line("A stream stops when its running worker reaches the gap: see `lastevent status`.");
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Baseline {
    collection: String,
    /// publish, audit, or a projection's name and version, such as activity.v1
    #[arg(long, default_value = lastevent_publisher::WORKER)]
    worker: String,
}

impl Baseline {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let streams = doc! { "collection": &config.collection(&self.collection)?.name, "worker": &self.worker };
        if Checkpoints::new(database).notify(streams, &Notice::baseline()).await? == 0 {
            return Err(Error::stop(
                format!("{} does not follow {}", self.worker, self.collection),
                "See `lastevent status` for the workers that do",
            ));
        }
        output::line(format!(
            "{} will baseline {}; `lastevent status` shows the progress",
            self.worker, self.collection
        ));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Forget {
    /// publish, audit, or a projection's name and version, such as activity.v1
    worker: String,
    collection: String,
}

impl Forget {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        // It would start again from now, and unlike the audit worker it could not tell what it had skipped.
        if self.worker == lastevent_publisher::WORKER && config.collection(&self.collection).is_ok_and(|it| it.publish)
        {
            return Err(Error::stop(
                format!("the config still publishes {}, and forgetting would skip its waiting events", self.collection),
                "Start the publisher; or to retire the stream, set publish = false first",
            ));
        }
        let streams = doc! { "collection": &self.collection, "worker": &self.worker };
        if let Some(owner) =
            Leases::new(database).find(streams.clone()).await?.into_iter().find_map(|lease| lease.owner)
        {
            return Err(Error::stop(
                format!("{owner} is running this stream"),
                "Stop the worker, or take the collection out of its config",
            ));
        }
        output::line(format!("streams forgotten: {}", Checkpoints::new(database).remove(streams).await?));
        Ok(())
    }
}
