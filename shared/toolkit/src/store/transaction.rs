//! One attempt to commit a group of commands: read, decide, write, commit.

use bson::{RawDocumentBuf, rawdoc};
use lastevent_core::ClusterTime;
use lastevent_core::raw::{OwnedValue, Value, Writer, index_key};
use mongodb::error::{TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT};
use mongodb::{ClientSession, Database};
use tokio::time::Instant;

use super::group::{self, Plan, PlannedWrite};
use super::job::{DEADLINE, Job, Reply};
use super::{CommandError, CommandKind, Outcome, receipt};
use crate::error::{Action, Error, retry_delays};
use crate::mongo::{self, Raw, code, watched};

/// The collection that a store writes to.
pub(super) struct Target {
    pub database: Database,
    pub collection: &'static str,
}

/// Why an attempt gave no results.
pub(super) enum Setback {
    /// Nothing was written, and another attempt may succeed.
    Transient(Error),
    /// A key already has a receipt, which this attempt did not look for.
    KeySpent,
    /// The server refused one command's write, which aborted the transaction.
    Rejected { job: usize, error: CommandError },
    /// Trying again would not help, or could apply the commands twice.
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        if error.action == Action::Retry { Self::Transient(error) } else { Self::Failed(error) }
    }
}

impl Target {
    /// Returns a reply for each job, or `None` for one that did not get its turn.
    pub async fn attempt(&self, jobs: &mut [Job], reads_receipts: bool) -> Result<Vec<Option<Reply>>, Setback> {
        let session = watched(self.database.client().start_session()).await?;
        let mut transaction = Transaction { target: self, session };
        watched(mongo::start_transaction(&mut transaction.session)).await?;
        let plan = match transaction.read_and_write(jobs, reads_receipts).await {
            Ok(plan) => plan,
            Err(setback) => {
                // The next attempt would otherwise collide with what is left of this one.
                _ = watched(transaction.session.abort_transaction()).await;
                return Err(setback);
            }
        };
        let committed_by = transaction.commit().await?;
        Ok(plan
            .replies
            .into_iter()
            .map(|reply| Some(reply?.map(|outcome| Outcome { committed_by, ..outcome })))
            .collect())
    }
}

struct Transaction<'a> {
    target: &'a Target,
    session: ClientSession,
}

impl Transaction<'_> {
    async fn read_and_write(&mut self, jobs: &mut [Job], reads_receipts: bool) -> Result<Plan, Setback> {
        let collection = self.target.collection;
        let entities = self.find(collection, jobs.iter().map(|job| job.id.clone()).collect()).await?;
        // Repeats are rare, so receipts are read only when there is a reason: storing one twice fails.
        let mut receipts = Vec::new();
        if reads_receipts || jobs.iter().any(|job| !job.is_prepared()) {
            let keys =
                jobs.iter().filter_map(|job| job.key).map(|key| OwnedValue::written(|out| _ = out.binary("", &key.id)));
            receipts = self.find(receipt::COLLECTION, keys.collect()).await?;
        }
        let plan = group::plan(collection, jobs, &entities, &receipts)?;

        let mut insert = Writer::new();
        insert.text("insert", receipt::COLLECTION).values("documents", plan.receipts.iter().map(Value::from));
        if !plan.receipts.is_empty()
            && let Some(failure) = mongo::first_write_error(&self.send(insert).await?).map(mongo::server_error)
        {
            return Err(if failure.server_code() == Some(code::DUPLICATE_KEY) {
                Setback::KeySpent
            } else {
                failure.into()
            });
        }
        // One statement per command, since each must be a change of its own.
        self.write(&plan, ["insert", "documents"], &[CommandKind::Create], |statement, document| {
            statement.fields_of(document);
        })
        .await?;
        self.write(&plan, ["update", "updates"], &[CommandKind::Update, CommandKind::Delete], |statement, document| {
            by_id(statement, document).value("u", document);
        })
        .await?;
        self.write(&plan, ["delete", "deletes"], &[CommandKind::Delete], |statement, document| {
            by_id(statement, document).int32("limit", 1);
        })
        .await?;
        Ok(plan)
    }

    async fn find(&mut self, collection: &str, ids: Vec<OwnedValue>) -> Result<Vec<RawDocumentBuf>, Setback> {
        let mut command = Writer::new();
        command.text("find", collection).int32("batchSize", i32::MAX);
        command.document("filter", |filter| {
            filter.document("_id", |wanted| match &ids[..] {
                // The server answers this without planning a query.
                [only] => _ = wanted.value("$eq", only.value()),
                _ => _ = wanted.values("$in", ids.iter().map(OwnedValue::value)),
            });
        });
        let mut found = Vec::new();
        loop {
            let reply = Raw::from(self.send(command).await?);
            found.extend(reply.cursor_documents().iter().map(|document| (**document).to_owned()));
            let cursor = reply.value().get("cursor").and_then(|cursor| cursor.get("id")?.as_integer()).unwrap_or(0);
            if cursor == 0 {
                return Ok(found);
            }
            command = Writer::new();
            command.int64("getMore", cursor).text("collection", collection);
        }
    }

    async fn write(
        &mut self,
        plan: &Plan,
        [name, list]: [&str; 2],
        kinds: &[CommandKind],
        describe: impl Fn(&mut Writer, Value<'_>),
    ) -> Result<(), Setback> {
        let writes: Vec<&PlannedWrite> = plan.writes.iter().filter(|write| kinds.contains(&write.kind)).collect();
        if writes.is_empty() {
            return Ok(());
        }
        let mut command = Writer::with_capacity(writes.iter().map(|write| write.document.as_bytes().len() + 96).sum());
        command.text(name, self.target.collection).array(list, |statements| {
            for (index, write) in writes.iter().enumerate() {
                statements.document(index_key(index), |statement| describe(statement, (&write.document).into()));
            }
        });
        let reply = self.send(command).await?;
        let Some(failure) = mongo::first_write_error(&reply) else { return Ok(()) };
        let index = failure.get("index").and_then(Value::as_integer).unwrap_or(0) as usize;
        Err(Setback::Rejected { job: writes[index].job, error: rejection(failure) })
    }

    async fn send(&mut self, command: Writer) -> Result<RawDocumentBuf, Setback> {
        Ok(watched(self.target.database.run_raw_command(command.finish()).session(&mut self.session).as_raw()).await?)
    }

    /// A commit whose reply is lost is sent again, never rerun: the server knows whether it happened.
    async fn commit(&mut self) -> Result<ClusterTime, Setback> {
        let (deadline, mut delays) = (Instant::now() + DEADLINE, retry_delays());
        loop {
            let outcome = tokio::time::timeout_at(deadline, self.session.commit_transaction()).await;
            match outcome.map_err(|_| Setback::Failed(Error::retry("MongoDB did not confirm the commit")))? {
                Ok(()) => return Ok(self.session.operation_time().map_or_default(ClusterTime::from)),
                Err(error) if error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT) => {
                    tokio::time::sleep(delays.next().unwrap_or_default()).await
                }
                Err(error) if error.contains_label(TRANSIENT_TRANSACTION_ERROR) => {
                    return Err(Setback::Transient(error.into()));
                }
                Err(error) => return Err(Setback::Failed(error.into())),
            }
        }
    }
}

fn by_id<'w>(statement: &'w mut Writer, document: Value<'_>) -> &'w mut Writer {
    statement.document("q", |query| _ = query.value("_id", document.get("_id").unwrap_or(Value::NULL)))
}

fn rejection(failure: Value<'_>) -> CommandError {
    let error = mongo::server_error(failure);
    match error.server_code() {
        Some(code::DUPLICATE_KEY) if failure.get("keyPattern") == Some((&rawdoc! { "_id": 1 }).into()) => {
            CommandError::AlreadyExists
        }
        Some(code::DUPLICATE_KEY) => {
            let message = failure.get("errmsg").and_then(Value::as_str).unwrap_or_default();
            let index = message.split_once(" index: ").and_then(|(_, rest)| rest.split(' ').next());
            CommandError::Duplicate { index: index.unwrap_or_default().into() }
        }
        Some(code::DOCUMENT_INVALID) => {
            CommandError::Invalid("the collection's validator refuses the resulting document".into())
        }
        Some(code) if !code::NOT_THE_REQUEST.contains(&code) => {
            CommandError::Invalid(format!("MongoDB cannot store or index the resulting document (code {code})"))
        }
        _ => CommandError::Unavailable(error),
    }
}
