//! The few ways in which lastevent talks to MongoDB beyond the driver's typed calls.

use std::time::Duration;

use bson::{Document, RawDocumentBuf, doc};
use bytes::Bytes;
use futures_util::TryStreamExt;
use lastevent_core::ClusterTime;
use lastevent_core::raw::{Value, Writer};
use mongodb::options::{CollectionOptions, ReadConcern, ReadPreference, WriteConcern};
use mongodb::{Collection, Database};

use crate::error::{Error, Failure, Result, classify};

/// The server's error codes that get special treatment.
pub mod code {
    pub const UNAUTHORIZED: i32 = 13;
    pub const AUTHENTICATION_FAILED: i32 = 18;
    pub const NAMESPACE_EXISTS: i32 = 48;
    pub const TIME_LIMIT: i32 = 50;
    pub const WRITE_CONFLICT: i32 = 112;
    pub const DOCUMENT_INVALID: i32 = 121;
    pub const NO_SUCH_TRANSACTION: i32 = 251;
    pub const HISTORY_LOST: i32 = 286;
    pub const DUPLICATE_KEY: i32 = 11000;
    /// A snapshot that is too old, unavailable, or from before a chunk's move.
    pub const NO_SNAPSHOT: [i32; 3] = [239, 246, 13388];
    /// Failures that say nothing against the request: unreachable hosts, missing rights, time limits,
    /// collisions, shutdowns, elections, stale routing, killed sessions and a full disk.
    pub const NOT_THE_REQUEST: [i32; 24] = [
        6, 7, 13, 18, 24, 50, 64, 89, 91, 112, 133, 134, 189, 246, 262, 9001, 10107, 11600, 11601, 11602, 13388, 13435,
        13436, 14031,
    ];
    /// Bad values, parse failures, type mismatches, overflows, illegal or unsupported operations,
    /// invalid options and names, conflicting indexes, fatal stream errors, and oversized documents or fields of an event.
    pub const NEVER_PASSES: [i32; 16] = [2, 9, 14, 15, 20, 59, 66, 72, 73, 85, 86, 115, 280, 10334, 40573, 7182500];
}

/// Where the publisher keeps the messages that no queue took, and erasure looks for them.
pub const PARKED: &str = "lastevent_parked";

/// How long a server may stay silent before its connection is given up.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The most bytes of documents that share one command, under its limit of 16 MB.
pub const COMMAND_BYTES: usize = 15 << 20;

/// Runs `work`, giving up after [`PATIENCE`]: the driver itself would wait on a silent peer forever.
///
/// The driver discards a connection that is dropped mid-command, but the command may still take
/// effect later. Callers therefore fence their writes or make them idempotent.
pub async fn watched<T, E: Into<Error>>(work: impl IntoFuture<Output = Result<T, E>>) -> Result<T> {
    watched_for(PATIENCE, work).await
}

/// [`watched`], with another limit.
pub async fn watched_for<T, E: Into<Error>>(
    limit: Duration,
    work: impl IntoFuture<Output = Result<T, E>>,
) -> Result<T> {
    match tokio::time::timeout(limit, work).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::silence(limit)),
    }
}

/// A collection whose reads and writes survive a failover, whatever the URI asks for.
pub fn durable<T: Send + Sync>(database: &Database, name: &str) -> Collection<T> {
    let options =
        CollectionOptions::builder().read_concern(ReadConcern::majority()).write_concern(WriteConcern::majority());
    database.collection_with_options(name, options.selection_criteria(Some(ReadPreference::Primary.into())).build())
}

/// Runs a command and fails on the errors that a successful reply can carry.
pub async fn run(database: &Database, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
    let reply = watched(database.run_raw_command(command).as_raw()).await?;
    let failure = first_write_error(&reply).or_else(|| Value::from(&reply).get("writeConcernError"));
    match failure {
        Some(failure) => Err(server_error(failure)),
        None => Ok(reply),
    }
}

pub(crate) fn first_write_error(reply: &RawDocumentBuf) -> Option<Value<'_>> {
    Value::from(reply).get("writeErrors")?.items().next()
}

pub(crate) fn server_error(failure: Value<'_>) -> Error {
    classify(Failure::Server {
        code: failure.get("code").and_then(Value::as_integer).unwrap_or_default() as i32,
        message: failure.get("errmsg").and_then(Value::as_str).unwrap_or_default(),
    })
}

/// Splits documents into runs that each fit one command, with about the bytes that they take there.
pub(crate) fn command_chunks(mut rest: &[RawDocumentBuf]) -> impl Iterator<Item = (&[RawDocumentBuf], usize)> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |document: &&RawDocumentBuf| {
            bytes += document.as_bytes().len() + 8;
            bytes <= COMMAND_BYTES
        };
        let (chunk, later) = rest.split_at_checked(rest.iter().take(50_000).take_while(fits).count().max(1))?;
        rest = later;
        Some((chunk, bytes.min(COMMAND_BYTES)))
    })
}

/// Inserts documents in order, stopping at the first failure, and waits for a majority.
pub async fn insert_in_order(database: &Database, collection: &str, documents: &[RawDocumentBuf]) -> Result<()> {
    for (chunk, bytes) in command_chunks(documents) {
        let mut command = Writer::with_capacity(bytes + 512);
        command.text("insert", collection).values("documents", chunk.iter().map(Value::from)).boolean("ordered", true);
        command.document("writeConcern", |concern| _ = concern.text("w", "majority"));
        // The server would replace a top-level Timestamp(0, 0), which is a legal entity id.
        let is_zero_time = |value| ClusterTime::from_value(value) == Some(ClusterTime::default());
        if chunk.iter().any(|document| Value::from(document).items().any(is_zero_time)) {
            command.boolean("bypassEmptyTsReplacement", true);
        }
        run(database, command.finish()).await?;
    }
    Ok(())
}

/// Runs a `find` for one reply's worth of documents: 16 MB at most, so possibly fewer than `limit`.
///
/// `describe` adds the filter, the sort and other options.
pub async fn find_page(
    database: &Database,
    collection: &str,
    limit: usize,
    describe: impl FnOnce(&mut Writer),
) -> Result<Vec<Raw>> {
    let mut command = Writer::new();
    command.text("find", collection).int64("limit", limit as i64).int64("batchSize", limit as i64);
    describe(command.boolean("singleBatch", true));
    Ok(Raw::from(run(database, command.finish()).await?).cursor_documents())
}

/// A document that shares the buffer of the reply it came in.
#[derive(Clone, Debug, PartialEq)]
pub struct Raw(Bytes);

impl Raw {
    pub(crate) fn from_batch(batch: mongodb::raw_batch_cursor::RawBatch) -> Self {
        struct Reply(mongodb::raw_batch_cursor::RawBatch);
        impl AsRef<[u8]> for Reply {
            fn as_ref(&self) -> &[u8] {
                self.0.as_raw_document().as_bytes()
            }
        }
        Self(Bytes::from_owner(Reply(batch)))
    }

    pub fn value(&self) -> Value<'_> {
        Value::from(&**self)
    }

    pub(crate) fn cursor_documents(&self) -> Vec<Raw> {
        let cursor = self.value().get("cursor").unwrap_or(Value::NULL);
        let batch = cursor.get("firstBatch").or_else(|| cursor.get("nextBatch")).unwrap_or(Value::NULL);
        batch
            .items()
            .filter_map(Value::as_document)
            .map(|document| Self(self.0.slice_ref(document.as_bytes())))
            .collect()
    }
}

impl From<RawDocumentBuf> for Raw {
    fn from(document: RawDocumentBuf) -> Self {
        Self(document.into_bytes().into())
    }
}

impl std::ops::Deref for Raw {
    type Target = bson::RawDocument;

    fn deref(&self) -> &Self::Target {
        bson::RawDocument::from_bytes(&self.0).expect("made from a document")
    }
}

/// Checks that the server can do the job, and returns a time that every later write comes after.
pub async fn cluster_time(database: &Database) -> Result<ClusterTime> {
    Ok(clocks(database).await?.0)
}

/// [`cluster_time`], with the server's wall clock at that moment.
pub(crate) async fn clocks(database: &Database) -> Result<(ClusterTime, bson::DateTime)> {
    const WIRE_VERSION_OF_7_0: i64 = 21;
    let reply = run(database, bson::rawdoc! { "hello": 1 }).await?;
    let hello = Value::from(&reply);
    if hello.get("maxWireVersion").and_then(Value::as_integer) < Some(WIRE_VERSION_OF_7_0) {
        return Err(Error::stop(
            "this server is older than MongoDB 7.0",
            "Upgrade it: lastevent needs stored pre-images and split events",
        ));
    }
    let time = hello.get("$clusterTime").and_then(|time| ClusterTime::from_value(time.get("clusterTime")?));
    time.zip(hello.get("localTime").and_then(Value::as_date)).ok_or_else(standalone)
}

pub(crate) fn standalone() -> Error {
    Error::stop(
        "MongoDB runs as a standalone server, which has no change streams or transactions",
        "Restart it with `--replSet rs0` and run `rs.initiate()` once; one member is enough",
    )
}

/// What the catalog says about a collection.
#[derive(Clone, Copy, Debug)]
pub struct CollectionInfo {
    pub uuid: bson::Uuid,
    pub keeps_images: bool,
}

pub async fn collection_info(database: &Database, name: &str) -> Result<Option<CollectionInfo>> {
    let found =
        watched(async { database.list_collections().filter(doc! { "name": name }).await?.try_next().await }).await?;
    let Some(found) = found else { return Ok(None) };
    let is_plain = found.collection_type == mongodb::results::CollectionType::Collection;
    let uuid = found.info.uuid.filter(|_| is_plain).and_then(|uuid| uuid.to_uuid().ok()).ok_or_else(|| {
        Error::stop(
            format!("{name} is a view or a time series, which has no change stream"),
            "Name an ordinary collection",
        )
    })?;
    let keeps_images = found.options.change_stream_pre_and_post_images.is_some_and(|images| images.enabled);
    Ok(Some(CollectionInfo { uuid, keeps_images }))
}

/// Creates the collection unless it exists, since a transaction cannot always do that.
pub async fn ensure_collection(database: &Database, name: &str) -> Result<CollectionInfo> {
    loop {
        if let Some(info) = collection_info(database, name).await? {
            return Ok(info);
        }
        match watched(database.create_collection(name).write_concern(WriteConcern::majority())).await {
            Err(error) if error.server_code() != Some(code::NAMESPACE_EXISTS) => return Err(error),
            _ => {}
        }
    }
}

/// Makes the collection exist and keep pre-images. It needs no rights if that is already so.
pub async fn ensure_images(database: &Database, name: &str) -> Result<CollectionInfo> {
    let info = ensure_collection(database, name).await?;
    if !info.keeps_images {
        let command = bson::rawdoc! { "collMod": name, "changeStreamPreAndPostImages": { "enabled": true }, "writeConcern": { "w": "majority" } };
        run(database, command)
            .await
            .map_err(|error| error.during(format!("turning on pre-images for {name}, as `lastevent setup` does")))?;
    }
    Ok(CollectionInfo { keeps_images: true, ..info })
}

/// Creates those of the indexes, given as for `createIndexes`, whose names are missing.
pub async fn ensure_indexes(database: &Database, name: &str, mut indexes: Vec<Document>) -> Result<()> {
    ensure_collection(database, name).await?;
    let existing = watched(database.collection::<Document>(name).list_index_names()).await?;
    indexes.retain(|index| !existing.iter().any(|name| index.get_str("name").is_ok_and(|wanted| wanted == name)));
    if !indexes.is_empty() {
        // Not watched: building an index on a large collection takes as long as it takes.
        database.run_command(doc! { "createIndexes": name, "indexes": indexes }).await?;
    }
    Ok(())
}

/// Starts a transaction that reads one snapshot and commits with a majority.
pub async fn start_transaction(session: &mut mongodb::ClientSession) -> mongodb::error::Result<()> {
    let start =
        session.start_transaction().read_concern(ReadConcern::snapshot()).write_concern(WriteConcern::majority());
    start.selection_criteria(ReadPreference::Primary.into()).await
}
