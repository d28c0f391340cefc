//! Samples documents for writers whose stamp cannot tell two commands apart.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use lastevent::bson::{RawDocumentBuf, doc};
use lastevent::config::Collection;
use lastevent::core::StampQuality;
use lastevent::mongo::watched;
use lastevent::mongodb::Database;
use lastevent::{Error, Result};
use serde::Serialize;

const SAMPLE_SIZE: i32 = 200;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamps {
    collection: String,
    pub sampled: usize,
    /// Not a finding, since documents from before adoption have no stamp.
    pub unstamped: usize,
    ambiguous: usize,
    /// The event types of the ambiguous stamps, which point to their writer.
    ambiguous_types: BTreeSet<String>,
}

impl Stamps {
    pub async fn sample(database: &Database, collection: &Collection) -> Result<Self> {
        let names = &collection.rules.stamp;
        let pipeline = [
            doc! { "$sample": { "size": SAMPLE_SIZE } },
            doc! { "$project": { &names.last_event: 1, &names.version: 1, &names.last_modified_on: 1 } },
        ];
        let documents = database.collection::<RawDocumentBuf>(&collection.name);
        let mut sample = watched(documents.aggregate(pipeline).with_type::<RawDocumentBuf>()).await?;
        let mut stamps = Self { collection: collection.name.clone(), ..Self::default() };
        while let Some(document) = watched(sample.try_next()).await? {
            stamps.sampled += 1;
            match StampQuality::of((&document).into(), &collection.rules) {
                StampQuality::Missing => stamps.unstamped += 1,
                StampQuality::Ambiguous(event_type) => {
                    stamps.ambiguous += 1;
                    stamps.ambiguous_types.insert(event_type);
                }
                StampQuality::Distinct => {}
            }
        }
        Ok(stamps)
    }

    pub fn check(&self) -> Result<()> {
        let Self { collection, sampled, ambiguous, ambiguous_types, .. } = self;
        if *ambiguous == 0 {
            return Ok(());
        }
        let types = Vec::from_iter(ambiguous_types.iter().map(String::as_str)).join(", ");
        Err(Error::stop(
            format!(
                "{ambiguous} of {sampled} sampled documents in {collection} have a stamp that cannot tell two \
                 commands apart, so a repeated event ({types}) becomes Unattributed"
            ),
            "Have their writer put a new commandId into lastEvent with each command",
        ))
    }
}
