//! Choosing the collections to follow.

use std::collections::{BTreeSet, HashSet};

use futures_util::TryStreamExt;
use lastevent::bson::{RawDocumentBuf, doc};
use lastevent::config::Collection;
use lastevent::core::raw::Value;
use lastevent::mongo::{self, watched};
use lastevent::mongodb::Database;
use lastevent::{Error, Result};

use super::sample::Sample;

/// So many of the newest documents are read, and as many at random.
const SAMPLE_SIZE: i32 = 100;

pub struct Finding {
    pub name: String,
    pub sample: Sample,
    pub is_followed: bool,
    /// Set when the usual name belongs to another collection.
    pub trail: Option<String>,
}

/// Samples the `named` collections, or else all that can be followed.
pub async fn run(database: &Database, named: &[String]) -> Result<Vec<Finding>> {
    let existing = watched(database.list_collection_names().authorized_collections(true)).await?;
    let existing: BTreeSet<_> = existing.into_iter().collect();
    let names = if named.is_empty() { candidates(database).await? } else { named.iter().cloned().collect() };
    let mut findings = Vec::new();
    for name in &names {
        let usual_trail = Collection::new(database.name(), name)?.trail;
        mongo::collection_info(database, name).await?;
        let mut trail = usual_trail.clone();
        while names.contains(&trail) || existing.contains(&trail) && !can_be_trail(database, &trail).await? {
            trail.push_str("_trail");
        }
        let sample = sample(database, name).await.map_err(|error| error.during(format!("reading {name:?}")))?;
        let trail = (trail != usual_trail).then_some(trail);
        findings.push(Finding { name: name.clone(), sample, is_followed: true, trail });
    }
    if findings.is_empty() {
        return Err(Error::stop(
            format!("the database {:?} has no collection to follow", database.name()),
            "Check its name, or name the collections that it will have: `lastevent init customers`",
        ));
    }
    if named.is_empty() && findings.iter().any(|finding| finding.sample.stamped > 0) {
        findings.iter_mut().for_each(|finding| finding.is_followed = finding.sample.stamped > 0);
    }
    Ok(findings)
}

/// The ordinary collections that are neither lastevent's own nor a trail.
async fn candidates(database: &Database) -> Result<BTreeSet<String>> {
    let listing = database.list_collection_names().filter(doc! { "type": "collection" }).authorized_collections(true);
    let mut names = BTreeSet::new();
    for name in watched(listing).await? {
        let is_usable = Collection::new(database.name(), &name).is_ok();
        if is_usable && !(name.contains("_audit") && can_be_trail(database, &name).await?) {
            names.insert(name);
        }
    }
    Ok(names)
}

/// Whether a collection is empty or holds entries: a service may have an `orders_audit` of its own.
async fn can_be_trail(database: &Database, name: &str) -> Result<bool> {
    let first = mongo::find_page(database, name, 1, |_| {}).await?;
    Ok(first.iter().all(|entry| ["format", "seal"].iter().all(|key| entry.value().get(key).is_some())))
}

async fn sample(database: &Database, name: &str) -> Result<Sample> {
    // A service that took up stamps lately has them in its newest documents.
    let newest = vec![doc! { "$sort": { "_id": -1 } }, doc! { "$limit": SAMPLE_SIZE }];
    let random = vec![doc! { "$sample": { "size": SAMPLE_SIZE } }];
    let (collection, mut sample, mut ids) =
        (database.collection::<RawDocumentBuf>(name), Sample::default(), HashSet::new());
    for pipeline in [newest, random] {
        let mut cursor = watched(collection.aggregate(pipeline).with_type::<RawDocumentBuf>()).await?;
        while let Some(document) = watched(cursor.try_next()).await? {
            let document = Value::from(&document);
            if ids.insert(document.get("_id").map(|id| id.bytes.to_vec())) {
                sample.add(document);
            }
        }
    }
    Ok(sample)
}
