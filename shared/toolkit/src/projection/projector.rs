//! The handler that commits a batch's writes together with its checkpoint.

use std::sync::Arc;
use std::time::Duration;

use bson::{Document, RawDocumentBuf};
use lastevent_core::Event;
use lastevent_core::raw::{Value, Writer};
use mongodb::{ClientSession, Database};

use super::Writes;
use super::token::LatestCommands;
use crate::error::Result;
use crate::mongo::{self, code, watched};
use crate::stream::{Batch, Handler, Stream};

/// Partitions that write the same document take turns. It counts as a stall only after this many tries.
const CONFLICT_RETRIES: u64 = 20;

pub(super) type Project = Arc<dyn Fn(&Event, &mut Writes) -> Result<()> + Send + Sync>;

pub(super) struct Projector {
    project: Project,
    database: Database,
    collection: String,
    session: ClientSession,
    latest: LatestCommands,
}

impl Projector {
    pub async fn open(stream: Stream, collection: String, project: Project) -> Result<Self> {
        let (session, latest) = (stream.session().await?, LatestCommands::from_note(stream.note.as_ref()));
        Ok(Self { project, database: stream.database, collection, session, latest })
    }

    /// If a commit's reply is lost, the next attempt finds the checkpoint moved and writes nothing.
    async fn commit(&mut self, batch: Batch<'_>, commands: &[RawDocumentBuf], note: Option<Document>) -> Result<()> {
        watched(mongo::start_transaction(&mut self.session)).await?;
        batch.commit_in(&mut self.session, note).await?;
        for command in commands {
            let reply = watched(self.database.run_raw_command(command.clone()).session(&mut self.session).as_raw());
            if let Some(failure) = mongo::first_write_error(&reply.await?) {
                return Err(mongo::server_error(failure).during(format!("writing to {}", self.collection)));
            }
        }
        watched(self.session.commit_transaction()).await
    }

    fn commands(&self, writes: &Writes) -> Vec<RawDocumentBuf> {
        let mut commands = Vec::new();
        for (name, list, statements) in
            [("delete", "deletes", writes.deletes()), ("update", "updates", writes.updates())]
        {
            for (chunk, bytes) in mongo::command_chunks(&statements) {
                let mut command = Writer::with_capacity(bytes + 512);
                command.text(name, &self.collection).values(list, chunk.iter().map(Value::from));
                commands.push(command.finish());
            }
        }
        commands
    }
}

impl Handler for Projector {
    async fn handle(&mut self, batch: Batch<'_>) -> Result<()> {
        let mut writes = Writes::default();
        for event in batch.events {
            (self.project)(event, &mut writes).map_err(|error| error.during(format!("event {}", event.id)))?;
        }
        let (commands, latest) = (self.commands(&writes), self.latest.after(batch));
        let mut conflicts = 0;
        while let Err(error) = self.commit(batch, &commands, latest.to_note()).await {
            _ = watched(self.session.abort_transaction()).await;
            conflicts += 1;
            if error.server_code() != Some(code::WRITE_CONFLICT) || conflicts > CONFLICT_RETRIES {
                return Err(error);
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..=5 * conflicts))).await;
        }
        self.latest = latest;
        Ok(())
    }

    fn note(&self) -> Option<Document> {
        self.latest.to_note()
    }
}
