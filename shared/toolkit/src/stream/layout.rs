//! Creates a collection's streams, and changes their number without losing their places.

use bson::{DateTime, Document, doc};
use futures_util::TryStreamExt;
use lastevent_core::{Gap, Position};
use mongodb::Database;

use super::checkpoint::{BaselineProgress, Checkpoint, Checkpoints, FORMAT, Notice, Progress, TrailPlace};
use super::lease::Leases;
use super::worker::{Followed, Start};
use crate::error::{Error, Result};
use crate::mongo::{self, code, watched};

/// Makes the stored streams of one worker and collection match `followed`.
pub(super) async fn ensure(database: &Database, worker: &str, followed: &Followed) -> Result<()> {
    let (checkpoints, collection) = (Checkpoints::new(database), followed.collection.name.as_str());
    let ours = doc! { "worker": worker, "collection": collection };
    let streams = checkpoints.find(ours.clone()).await?.len();
    let uuid = prepare_collection(database, followed, streams == 0).await?;
    if streams != followed.partitions {
        // Leases outlive a checkpoint that was lost. Starting from now then leaves a hole, which must be said.
        let has_run = !Leases::new(database).find(ours.clone()).await?.is_empty();
        let loss = (has_run && followed.start == Start::Now).then(|| Notice::gap(Gap::CheckpointLost));
        let progress = starting_progress(database, followed).await?;
        let mut first = Checkpoint::first(worker, collection, uuid, followed.partitions, progress);
        first.notices.extend(loss);
        // A transaction that a killed owner left open would lock its checkpoint for a minute.
        Leases::new(database).end_sessions(ours.clone()).await?;
        watched(replace(&checkpoints, ours, first)).await?;
    }
    ensure_leases(database, worker, followed).await
}

/// Turns on images where they are needed, and returns the collection's id, or zeros if there is none.
///
/// Only a new stream insists. One that has a place must run, to record what became of its collection.
async fn prepare_collection(database: &Database, followed: &Followed, is_new: bool) -> Result<bson::Uuid> {
    let (name, needs_images) = (&followed.collection.name, !matches!(followed.start, Start::Trail { .. }));
    let found = mongo::collection_info(database, name).await?;
    if needs_images && found.map_or(is_new, |info| !info.keeps_images) {
        match mongo::ensure_images(database, name).await {
            Err(error) if !is_new && error.server_code() == Some(code::UNAUTHORIZED) => tracing::warn!("{error}"),
            ensured => return Ok(ensured?.uuid),
        }
    }
    Ok(found.map_or(bson::Uuid::from_bytes([0; 16]), |info| info.uuid))
}

pub(super) async fn ensure_leases(database: &Database, worker: &str, followed: &Followed) -> Result<()> {
    let collection = followed.collection.name.as_str();
    let names = (0..followed.partitions).map(|partition| stream_name(worker, collection, partition));
    Leases::new(database).ensure(worker, collection, names.collect()).await
}

impl Checkpoint {
    /// The first of a new set of streams.
    pub(super) fn first(
        worker: &str,
        collection: &str,
        uuid: bson::Uuid,
        partitions: usize,
        progress: Progress,
    ) -> Self {
        Self {
            stream: stream_name(worker, collection, 0),
            format: FORMAT,
            worker: worker.into(),
            collection: collection.into(),
            collection_uuid: uuid,
            partition: 0,
            partitions: partitions as i32,
            progress,
            stopped: None,
            notices: Vec::new(),
            updated_on: DateTime::now(),
        }
    }
}

fn stream_name(worker: &str, collection: &str, partition: usize) -> String {
    // The first name is in every layout, so two replicas that set up at once conflict on it.
    if partition == 0 { format!("{worker}/{collection}") } else { format!("{worker}/{collection}${partition}") }
}

async fn starting_progress(database: &Database, followed: &Followed) -> Result<Progress> {
    let now =
        Progress { position: Position::before(mongo::cluster_time(database).await?.next()), ..Progress::default() };
    Ok(match followed.start {
        Start::Now => now,
        Start::Baseline => {
            // Checked after the time was taken: whatever an empty collection gains shows as an insert.
            let any = mongo::find_page(database, &followed.collection.name, 1, |_| {}).await?;
            Progress { baseline: any.first().map(|_| BaselineProgress::default()), ..now }
        }
        Start::Trail { after } => {
            Progress { trail: Some(TrailPlace { position: after, hash: None }), ..Progress::default() }
        }
    })
}

/// Swaps the stored streams for `first` and its siblings in one transaction, which also fences
/// off their owners.
async fn replace(checkpoints: &Checkpoints, ours: Document, mut first: Checkpoint) -> Result<()> {
    let mut session = checkpoints.database.client().start_session().await?;
    mongo::start_transaction(&mut session).await?;
    let mut cursor = checkpoints.stored.find(ours.clone()).sort(doc! { "partition": 1 }).session(&mut session).await?;
    let stored: Vec<_> = cursor.stream(&mut session).try_collect().await?;
    let earlier = stored.into_iter().map(Checkpoint::read).collect::<Result<Vec<_>>>()?;
    if earlier.len() == first.partitions as usize {
        return Ok(());
    }
    inherit(&mut first, &earlier)?;
    let partitions = (0..first.partitions).map(|partition| {
        let stream = stream_name(&first.worker, &first.collection, partition as usize);
        bson::serialize_to_document(&Checkpoint { stream, partition, ..first.clone() })
    });
    let partitions = partitions.collect::<Result<Vec<_>, _>>()?;
    checkpoints.stored.delete_many(ours).session(&mut session).await?;
    checkpoints.stored.insert_many(partitions).session(&mut session).await?;
    Ok(session.commit_transaction().await?)
}

/// New streams start where the slowest earlier one stood, and skip what the others had handled.
fn inherit(first: &mut Checkpoint, earlier: &[Checkpoint]) -> Result<()> {
    let Some(slowest) = earlier.iter().min_by_key(|checkpoint| checkpoint.progress.place()) else { return Ok(()) };
    if earlier.len() != slowest.partitions as usize {
        return Err(Error::stop(
            format!("some checkpoints of {} are missing", first.stream),
            "Restore them from a backup",
        ));
    }
    let mut layouts = vec![earlier.iter().map(|checkpoint| checkpoint.progress.place()).collect::<Vec<_>>()];
    layouts.extend(earlier.iter().flat_map(|checkpoint| checkpoint.progress.earlier_layouts.clone()));
    layouts.sort();
    layouts.dedup();
    let baseline =
        earlier.iter().any(|checkpoint| checkpoint.progress.baseline.is_some()).then(BaselineProgress::default);
    first.progress = Progress { earlier_layouts: layouts, baseline, note: None, ..slowest.progress.clone() };
    first.collection_uuid = slowest.collection_uuid;
    first.notices = earlier.iter().flat_map(|checkpoint| checkpoint.notices.clone()).collect();
    first.notices.sort_by_key(Notice::id);
    first.notices.dedup_by_key(|notice| notice.id());
    Ok(())
}
