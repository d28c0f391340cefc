//! The ids of handled events, stored in the handler's own transaction.

use std::time::Duration;

use bson::{Bson, DateTime, Document, doc, rawdoc};
use foldhash::HashSet;
use futures_util::TryStreamExt;
use mongodb::{ClientSession, Database};

use crate::error::Result;
use crate::mongo::{self, watched};

/// Holds a document for each event that a consumer has handled.
pub const COLLECTION: &str = "lastevent_inbox";

/// Holds the MongoDB sessions of each consumer's active replica.
pub const SESSIONS_COLLECTION: &str = "lastevent_consumers";

#[derive(Clone)]
pub(super) struct Inbox {
    database: Database,
    consumer: String,
    pub memory: Duration,
}

impl Inbox {
    pub fn new(database: &Database, consumer: &str) -> Self {
        Self { database: database.clone(), consumer: consumer.into(), memory: Duration::from_secs(30 * 24 * 3600) }
    }

    pub async fn prepare(&self) -> Result<()> {
        mongo::cluster_time(&self.database).await?;
        let expiry = doc! { "name": "expiry", "key": { "expiresOn": 1 }, "expireAfterSeconds": 0 };
        mongo::ensure_indexes(&self.database, COLLECTION, vec![expiry]).await
    }

    /// Ends the previous replica's sessions. If it was killed, its transactions would hold their locks for a minute.
    pub async fn take_over(&self) -> Result<()> {
        let record = watched(self.sessions().find_one(doc! { "_id": &self.consumer })).await?.unwrap_or_default();
        self.end(record.get_document("lanes").into_iter().flat_map(Document::values).collect()).await
    }

    /// A session for a lane, in place of its last one.
    pub async fn session(&self, lane: usize) -> Result<ClientSession> {
        let session = watched(self.database.client().start_session()).await?;
        let (own, enlist) =
            (doc! { "_id": &self.consumer }, doc! { "$set": { format!("lanes.{lane}"): session.id() } });
        let record = watched(self.sessions().find_one_and_update(own, enlist).upsert(true)).await?.unwrap_or_default();
        self.end(record.get_document("lanes").ok().and_then(|lanes| lanes.get(lane.to_string())).into_iter().collect())
            .await?;
        Ok(session)
    }

    /// Starts a transaction, and returns those of the events that have been handled.
    pub async fn begin(&self, session: &mut ClientSession, event_ids: &[&str]) -> Result<HashSet<String>> {
        let keys: Vec<String> = event_ids.iter().map(|id| self.key(id)).collect();
        let found: Vec<Document> = watched(async {
            mongo::start_transaction(session).await?;
            let inbox = self.database.collection(COLLECTION);
            let mut cursor = inbox.find(doc! { "_id": { "$in": keys } }).session(&mut *session).await?;
            cursor.stream(session).try_collect().await
        })
        .await?;
        Ok(found.iter().filter_map(|entry| Some(entry.get_str("_id").ok()?.rsplit_once('/')?.1.into())).collect())
    }

    /// Notes the events as handled, and commits. If the outcome is lost, the next [`begin`](Self::begin) finds it out.
    pub async fn commit(&self, session: &mut ClientSession, event_ids: &[&str]) -> Result<()> {
        let expires_on = DateTime::now().saturating_add_duration(self.memory);
        let entries: Vec<_> =
            event_ids.iter().map(|id| rawdoc! { "_id": self.key(id), "expiresOn": expires_on }).collect();
        if !entries.is_empty() {
            watched(
                self.database
                    .collection::<bson::RawDocumentBuf>(COLLECTION)
                    .insert_many(entries)
                    .session(&mut *session),
            )
            .await?;
        }
        watched(session.commit_transaction()).await
    }

    fn key(&self, event_id: &str) -> String {
        [&self.consumer, "/", event_id].concat()
    }

    fn sessions(&self) -> mongodb::Collection<Document> {
        mongo::durable(&self.database, SESSIONS_COLLECTION)
    }

    async fn end(&self, sessions: Vec<&Bson>) -> Result<()> {
        // An empty list would mean all of the user's sessions.
        if !sessions.is_empty() {
            watched(self.database.run_command(doc! { "killSessions": sessions })).await?;
        }
        Ok(())
    }
}
