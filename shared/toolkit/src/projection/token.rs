//! How a caller names a command, and how a checkpoint shows that it was handled.

use std::fmt;
use std::str::FromStr;

use bson::Document;
use lastevent_core::{ClusterTime, Event, Operation};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::store::Outcome;
use crate::stream::{Batch, Checkpoint};

/// Bounds the note. A command left out of it is seen when the checkpoint passes its time.
const MAX_NOTED_COMMANDS: usize = 1000;

/// Names a command to [wait for](super::ReadModel::wait_for). Its text is safe in a header or a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsistencyToken {
    committed_by: ClusterTime,
    command_id: String,
    pub(super) entity_id: String,
}

impl ConsistencyToken {
    /// The HTTP header in which a command returns it and a query takes it.
    pub const HEADER: &str = "consistency-token";

    pub(super) fn is_seen_by(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.progress.position.time > self.committed_by
            || LatestCommands::from_note(checkpoint.progress.note.as_ref()).commands.contains(&self.command_id)
    }
}

impl From<&Outcome> for ConsistencyToken {
    fn from(outcome: &Outcome) -> Self {
        // Without events, the id is an earlier command's, and writes that came after that one count too.
        let command_id = outcome.command_id.clone().filter(|_| !outcome.events.is_empty()).unwrap_or_default();
        Self { committed_by: outcome.committed_by, command_id, entity_id: outcome.id.clone() }
    }
}

impl fmt::Display for ConsistencyToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let [command, entity] = [&self.command_id, &self.entity_id].map(|id| utf8_percent_encode(id, RESERVED));
        write!(f, "{}.{command}.{entity}", self.committed_by)
    }
}

impl FromStr for ConsistencyToken {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "this is not a consistency token: pass it on as the command returned it";
        let [time, command, entity] = text.splitn(4, '.').collect::<Vec<_>>()[..] else { return Err(MALFORMED) };
        let decoded = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| MALFORMED);
        let committed_by = time.parse().map_err(|_| MALFORMED)?;
        Ok(Self { committed_by, command_id: decoded(command)?, entity_id: decoded(entity)? })
    }
}

/// The commands handled at the latest cluster time. A checkpoint cannot pass that time until the
/// next write, so without this note a caller on a quiet collection would wait for seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct LatestCommands {
    time: ClusterTime,
    commands: Vec<String>,
}

impl LatestCommands {
    pub fn from_note(note: Option<&Document>) -> Self {
        note.and_then(|note| bson::deserialize_from_document(note.clone()).ok()).unwrap_or_default()
    }

    pub fn to_note(&self) -> Option<Document> {
        bson::serialize_to_document(self).ok()
    }

    pub fn after(&self, batch: Batch<'_>) -> Self {
        // A page of the trail can end among a command's records, of which only the last has changes.
        let ends_command = |event: &&Event| {
            !batch.is_from_trail() || !event.changes.is_empty() || event.operation == Operation::Delete
        };
        let ended = batch.events.iter().rev().filter(ends_command);
        let commands = ended.filter_map(|event| Some((event.sequence.time, event.command_id.as_ref()?)));
        let mut commands = commands.filter(|(_, id)| !id.is_empty()).peekable();
        let Some(&(time, _)) = commands.peek() else { return self.clone() };
        let earlier = self.commands.iter().filter(|_| self.time == time);
        let latest = commands.take_while(|(at, _)| *at == time).map(|(_, id)| id);
        Self { time, commands: earlier.chain(latest).take(MAX_NOTED_COMMANDS).cloned().collect() }
    }
}
