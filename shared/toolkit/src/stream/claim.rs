//! The fence at the checkpoint: only the holder of the lease can claim it, and only the latest claim can move it.

use bson::oid::ObjectId;
use bson::{Document, doc};
use lastevent_core::Gap;
use mongodb::ClientSession;
use mongodb::options::ReturnDocument;

use super::checkpoint::{Checkpoint, Checkpoints, FORMAT, Progress};
use super::lease::Leases;
use crate::error::{Error, Result};
use crate::mongo::watched;

/// The right to move one checkpoint, until someone else claims it.
#[derive(Clone)]
pub(super) struct Claim {
    checkpoints: Checkpoints,
    stream: String,
    fence: ObjectId,
}

impl Claim {
    /// Fences off every earlier owner, and reads the checkpoint in the same step.
    ///
    /// The fence is replaced only if it is the one from before the lease was checked. So an owner who wakes
    /// from a freeze, at whichever line, cannot take it back from a successor.
    pub async fn take(checkpoints: &Checkpoints, stream: &str, owner: &str) -> Result<(Self, Checkpoint)> {
        let stored = watched(checkpoints.stored.find_one(doc! { "_id": stream })).await?.ok_or_else(|| {
            let remedy = "Restore it from a backup, or run `lastevent setup` to record a gap";
            Error::stop(format!("the checkpoint of {stream} is gone"), remedy)
        })?;
        let unchanged = doc! { "_id": stream, "fence": stored.get("fence"), "format": { "$lte": FORMAT } };
        // Reports a newer format.
        Checkpoint::read(stored)?;
        Leases::new(&checkpoints.database).is_held(stream, owner).await?.ok_or_else(Error::superseded)?;

        let claim = Self { checkpoints: checkpoints.clone(), stream: stream.into(), fence: ObjectId::new() };
        let checkpoint = claim.update(unchanged, doc! { "$set": { "fence": claim.fence } }).await?;
        Ok((claim, checkpoint.ok_or_else(Error::superseded)?))
    }

    /// Stores the progress, and returns the checkpoint with any new notices.
    pub async fn commit(&self, progress: &Progress, stopped: Option<Gap>) -> Result<Checkpoint> {
        self.update(self.held(), changes(progress, stopped)?).await?.ok_or_else(Error::superseded)
    }

    pub async fn commit_in(
        &self,
        session: &mut ClientSession,
        progress: &Progress,
        stopped: Option<Gap>,
    ) -> Result<()> {
        let mut not_yet_committed = self.held();
        not_yet_committed.insert("progress.batch", doc! { "$lt": progress.batch });
        let update = self.checkpoints.stored.update_one(not_yet_committed, changes(progress, stopped)?);
        (watched(update.session(session)).await?.matched_count == 1).ok_or_else(Error::superseded)
    }

    pub async fn ensure_held(&self) -> Result<()> {
        watched(self.checkpoints.stored.find_one(self.held())).await?.map(drop).ok_or_else(Error::superseded)
    }

    fn held(&self) -> Document {
        doc! { "_id": &self.stream, "fence": self.fence }
    }

    async fn update(&self, filter: Document, changes: Document) -> Result<Option<Checkpoint>> {
        let update =
            self.checkpoints.stored.find_one_and_update(filter, changes).return_document(ReturnDocument::After);
        watched(update).await?.map(Checkpoint::read).transpose()
    }
}

fn changes(progress: &Progress, stopped: Option<Gap>) -> Result<Document> {
    Ok(doc! {
        "$set": { "progress": bson::serialize_to_bson(progress)?, "stopped": bson::serialize_to_bson(&stopped)? },
        "$pull": { "notices": { "id": { "$in": &progress.answered } } },
        "$currentDate": { "updatedOn": true },
    })
}
