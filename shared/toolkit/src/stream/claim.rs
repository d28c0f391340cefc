//! The fence at the checkpoint: only the latest owner to open a stream can move it.

use bson::oid::ObjectId;
use bson::{Document, doc};
use lastevent_core::Gap;
use mongodb::ClientSession;
use mongodb::options::ReturnDocument;

use super::checkpoint::{Checkpoint, Checkpoints, FORMAT, Progress};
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
    pub async fn take(checkpoints: &Checkpoints, stream: &str) -> Result<(Self, Checkpoint)> {
        let claim = Self { checkpoints: checkpoints.clone(), stream: stream.into(), fence: ObjectId::new() };
        let readable = doc! { "_id": stream, "format": { "$lte": FORMAT } };
        match claim.update(readable, doc! { "$set": { "fence": claim.fence } }).await? {
            Some(checkpoint) => Ok((claim, checkpoint)),
            None => {
                // Reports a newer format, if that is why nothing matched.
                checkpoints.find(doc! { "_id": stream }).await?;
                Err(Error::stop(
                    format!("the checkpoint of {stream} is gone"),
                    "Restore it from a backup, or run `lastevent setup` to record a gap",
                ))
            }
        }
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
