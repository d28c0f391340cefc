//! Decides a group of commands on one snapshot, each seeing the effect of those before it.

use bson::RawDocumentBuf;
use foldhash::{HashMap, HashSet};
use lastevent_core::entity_key;
use lastevent_core::raw::{OwnedValue, Value};

use super::CommandKind;
use super::document::Stored;
use super::job::{Job, Reply};
use crate::error::Result;
use crate::mongo::COMMAND_BYTES;

/// A group's results, and the writes that make them true.
#[derive(Default)]
pub(super) struct Plan {
    /// One for each job; `None` for one that has to wait for the next transaction.
    pub replies: Vec<Option<Reply>>,
    /// In the commands' order. A delete is here as its mark.
    pub writes: Vec<PlannedWrite>,
    pub receipts: Vec<RawDocumentBuf>,
}

pub(super) struct PlannedWrite {
    pub job: usize,
    pub kind: CommandKind,
    pub document: RawDocumentBuf,
}

pub(super) fn plan(
    collection: &str,
    jobs: &mut [Job],
    entities: &[RawDocumentBuf],
    receipts: &[RawDocumentBuf],
) -> Result<Plan> {
    let entities: HashMap<_, _> =
        entities.iter().map(Value::from).filter_map(|entity| Some((entity_key(entity.get("_id")?), entity))).collect();
    let receipts: HashMap<&[u8], Value<'_>> = receipts
        .iter()
        .map(Value::from)
        .filter_map(|receipt| Some((receipt.get("_id")?.as_binary()?.1, receipt)))
        .collect();
    let (mut plan, mut bytes) = (Plan::default(), 0);
    let (mut last_write, mut keys) = (HashMap::<OwnedValue, usize>::default(), HashSet::default());

    for (index, job) in jobs.iter_mut().enumerate() {
        if let Some((key, receipt)) = job.key.and_then(|key| Some((key, receipts.get(&key.id[..])?))) {
            plan.replies.push(Some(key.replay(*receipt)));
            continue;
        }
        let written = last_write.get(&job.id).map(|write| &plan.writes[*write]);
        // Deletes are sent last, and a repeated key needs the first one's receipt.
        let must_wait = written.is_some_and(|write| write.kind == CommandKind::Delete)
            || job.key.is_some_and(|key| !keys.insert(key.id));
        if must_wait || bytes > COMMAND_BYTES {
            plan.replies.push(None);
            continue;
        }
        let current = written
            .map(|write| Value::from(&write.document))
            .or_else(|| entities.get(&entity_key(job.id.value())).copied());
        let (reply, write) = match job.run(current.map(Stored)) {
            Ok((outcome, write)) => (Ok(outcome), write),
            Err(error) => (Err(error), None),
        };
        if let Some(write) = write {
            bytes += write.document.as_bytes().len();
            if bytes > COMMAND_BYTES && !plan.writes.is_empty() {
                plan.replies.push(None);
                continue;
            }
            last_write.insert(job.id.clone(), plan.writes.len());
            plan.writes.push(PlannedWrite { job: index, kind: write.kind, document: write.document });
        }
        if let Some(key) =
            job.key.filter(|_| job.is_prepared() && reply.as_ref().err().is_none_or(|error| error.is_final()))
        {
            plan.receipts.push(key.receipt(collection, job.id.value(), &reply)?);
        }
        plan.replies.push(Some(reply));
    }
    Ok(plan)
}
