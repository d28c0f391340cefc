//! Leases, timed by the server's clock so that the replicas' clocks do not matter.

use std::time::Duration;

use bson::{Bson, Document, doc};
use futures_util::TryStreamExt;
use mongodb::{ClientSession, Database};
use serde::Deserialize;

use crate::error::Result;
use crate::mongo::{self, watched};

/// How long a lease outlives its last renewal, and so how long a takeover after a kill takes.
pub(super) const LIFETIME: Duration = Duration::from_secs(8);

/// Who owns a stream. A replica's presence is a lease too, without a collection.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Lease {
    #[serde(rename = "_id")]
    pub stream: String,
    pub worker: String,
    pub collection: Option<String>,
    /// `None` once released or expired.
    pub owner: Option<String>,
    /// Why the stream does not move, as its owner last said.
    pub problem: Option<String>,
    /// Replicas share streams with those that follow the same collections.
    pub(super) team: Option<String>,
}

/// The leases of all streams in a database.
#[derive(Clone)]
pub struct Leases {
    database: Database,
    pub(super) stored: mongodb::Collection<Document>,
}

impl Leases {
    pub const COLLECTION: &str = "lastevent_leases";

    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), stored: mongo::durable(database, Self::COLLECTION) }
    }

    /// The leases that match a filter such as `{ worker }`, by name.
    pub async fn find(&self, filter: Document) -> Result<Vec<Lease>> {
        let current_owner = doc! { "owner": { "$cond": [is_expired(), null, "$owner"] } };
        let pipeline = [doc! { "$match": filter }, doc! { "$sort": { "_id": 1 } }, doc! { "$set": current_owner }];
        watched(async { self.stored.aggregate(pipeline).with_type().await?.try_collect().await }).await
    }

    /// Makes `streams` the only leases of this worker and collection.
    pub(super) async fn ensure(&self, worker: &str, collection: &str, streams: Vec<String>) -> Result<()> {
        let mut ours = doc! { "worker": worker, "collection": collection };
        let stored = self.find(ours.clone()).await?;
        for stream in streams.iter().filter(|stream| !stored.iter().any(|lease| lease.stream == **stream)) {
            watched(self.stored.update_one(doc! { "_id": stream }, doc! { "$setOnInsert": &ours }).upsert(true))
                .await?;
        }
        if stored.iter().any(|lease| !streams.contains(&lease.stream)) {
            ours.insert("_id", doc! { "$nin": streams });
            watched(self.stored.delete_many(ours)).await?;
        }
        Ok(())
    }

    /// Announces a replica, and clears away those that died.
    pub(super) async fn join(&self, worker: &str, team: &str, owner: &str) -> Result<()> {
        watched(self.stored.delete_many(doc! { "team": { "$exists": true }, "$expr": is_expired() })).await?;
        let presence =
            doc! { "worker": literal(worker), "team": literal(team), "owner": literal(owner), "expiresOn": expiry() };
        watched(
            self.stored.update_one(doc! { "_id": presence_name(owner) }, vec![doc! { "$set": presence }]).upsert(true),
        )
        .await
        .map(drop)
    }

    pub(super) async fn leave(&self, owner: &str) -> Result<()> {
        watched(self.stored.delete_one(doc! { "_id": presence_name(owner) })).await.map(drop)
    }

    /// Takes the lease if it is free, and ends any transaction that its last owner left open.
    pub(super) async fn acquire(&self, stream: &str, owner: &str) -> Result<bool> {
        let free = doc! { "_id": stream, "$or": [{ "owner": null }, { "owner": owner }, { "$expr": is_expired() }] };
        let take = doc! { "$set": { "owner": literal(owner), "expiresOn": expiry(), "problem": null } };
        let Some(earlier) = watched(self.stored.find_one_and_update(free, vec![take])).await? else { return Ok(false) };
        self.end_session_of(&earlier).await.map(|()| true)
    }

    /// Whether nobody has taken the lease from this owner.
    pub(super) async fn is_held(&self, stream: &str, owner: &str) -> Result<bool> {
        Ok(watched(self.stored.find_one(doc! { "_id": stream, "owner": owner })).await?.is_some())
    }

    /// Ends any transaction that the owners of the matching leases have open.
    pub(super) async fn end_sessions(&self, filter: Document) -> Result<()> {
        let leases: Vec<_> = watched(async { self.stored.find(filter).await?.try_collect().await }).await?;
        for lease in &leases {
            self.end_session_of(lease).await?;
        }
        Ok(())
    }

    async fn end_session_of(&self, lease: &Document) -> Result<()> {
        let Ok(session) = lease.get_document("session") else { return Ok(()) };
        watched(self.database.run_command(doc! { "killSessions": [session] })).await.map(drop)
    }

    /// Extends the replica's presence and those of `streams` that are still its own.
    pub(super) async fn renew(&self, owner: &str, mut streams: Vec<String>) -> Result<()> {
        streams.push(presence_name(owner));
        let own = doc! { "_id": { "$in": streams }, "owner": owner };
        watched(self.stored.update_many(own, vec![doc! { "$set": { "expiresOn": expiry() } }])).await.map(drop)
    }

    pub(super) async fn release(&self, stream: &str, owner: &str) -> Result<()> {
        self.set(doc! { "_id": stream, "owner": owner }, doc! { "owner": null, "session": null, "problem": null }).await
    }

    pub(super) async fn report(&self, stream: &str, owner: &str, problem: Option<&str>) -> Result<()> {
        self.set(doc! { "_id": stream, "owner": owner }, doc! { "problem": problem }).await
    }

    pub(super) async fn record_session(&self, stream: &str, session: &ClientSession) -> Result<()> {
        self.set(doc! { "_id": stream }, doc! { "session": session.id() }).await
    }

    async fn set(&self, filter: Document, fields: Document) -> Result<()> {
        watched(self.stored.update_one(filter, doc! { "$set": fields })).await.map(drop)
    }
}

fn presence_name(owner: &str) -> String {
    format!("/replica/{owner}")
}

fn is_expired() -> Document {
    doc! { "$lt": ["$expiresOn", "$$NOW"] }
}

fn expiry() -> Document {
    doc! { "$add": ["$$NOW", LIFETIME.as_millis() as i64] }
}

fn literal(text: &str) -> Bson {
    doc! { "$literal": text }.into()
}
