//! One collection's trail, and the look-ups that its questions share.

use std::sync::Arc;

use lastevent::bson::{DateTime, Document, RawDocumentBuf, doc};
use lastevent::config::Collection;
use lastevent::core::Json;
use lastevent::core::entry::Entry;
use lastevent::core::raw::{OwnedValue, Value, Writer};
use lastevent::mongo::Raw;
use lastevent::mongodb::Database;
use lastevent::trail::ambiguous_id;
use lastevent::{Error, Operation, Trail};

/// The server gives up on a read before the client does, so that none is left running.
const MAX_READ_MS: i64 = 15_000;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

/// Why a question has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("the entries up to position {0} were pruned: ask for later ones")]
    Pruned(i64),
    #[error("the trail does not hold this entry, as after it was restored from a backup")]
    Diverged,
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Failed(error) => error,
            Failure::Invalid(_) => Self::stop(failure, "See --help"),
            _ => Self::stop(failure, "`lastevent search COLLECTION` shows what the trail holds"),
        }
    }
}

/// Answers questions about one collection from its trail.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) trail: Trail,
    pub(crate) collection: Arc<Collection>,
}

/// How far retention has thinned the trail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Horizon {
    /// The last position that may be missing.
    pub through: i64,
    pub before: DateTime,
}

impl History {
    pub fn new(database: &Database, collection: &Arc<Collection>) -> Self {
        Self { trail: Trail::new(database, collection), collection: collection.clone() }
    }

    /// How this collection's values read as JSON.
    pub fn json(&self) -> Json {
        self.collection.rules.json
    }

    pub(crate) async fn entity(&self, text: &str) -> Result<OwnedValue> {
        match self.entity_if_any(text).await? {
            Some(id) => Ok(id),
            None => {
                let pruned = self.horizon().await?.map_or("", |_| ", or all its entries were pruned");
                Err(Failure::NotFound(format!("the trail has no entity with this id{pruned}")))
            }
        }
    }

    pub(crate) async fn entity_if_any(&self, text: &str) -> Result<Option<OwnedValue>> {
        let mut ids = self.trail.ids_named(&self.collection, text).await?;
        if ids.len() > 1 {
            let Error { cause, remedy, .. } = ambiguous_id(&ids);
            return Err(Failure::Invalid(format!("{cause}. {remedy}")));
        }
        Ok(ids.pop())
    }

    /// Up to `limit` entries that match `filter`, of one entity if one is given.
    pub(crate) async fn find(
        &self,
        entity: Option<Value<'_>>,
        filter: Document,
        limit: usize,
        options: Document,
    ) -> Result<Vec<Raw>> {
        let raw = |document| RawDocumentBuf::try_from(&document).map_err(Error::from);
        let (filter, mut find) = (raw(filter)?, Writer::new());
        find.fields_of((&raw(options)?).into()).int64("maxTimeMS", MAX_READ_MS).document("filter", |all| {
            all.fields_of((&filter).into());
            entity.inspect(|id| _ = all.document("entityId", |is| _ = is.value("$eq", *id)));
        });
        if entity.is_some() {
            find.text("hint", "entityId");
        }
        Ok(self.trail.find_raw(limit, &find.finish()).await?)
    }

    /// An entity's first entry that matches.
    pub(crate) async fn first(&self, entity: Value<'_>, filter: Document) -> Result<Option<Entry>> {
        self.one(entity, filter, 1).await
    }

    /// An entity's last entry that matches.
    pub(crate) async fn last(&self, entity: Value<'_>, filter: Document) -> Result<Option<Entry>> {
        self.one(entity, filter, -1).await
    }

    pub(crate) async fn horizon(&self) -> Result<Option<Horizon>> {
        let cut = doc! { "event.cut": 1, "event.before": 1, "overflow": 1, "seal": 1 };
        let newest = doc! { "sort": { "_id": -1 }, "projection": cut };
        let anchor = self.find(Some(Value::NULL), doc! { "operation": Operation::Anchor.as_str() }, 1, newest).await?;
        let cut = anchor.first().and_then(|anchor| {
            let cut = anchor.value().get("event")?;
            cut.get("cut")?.as_integer().zip(cut.get("before")?.as_date())
        });
        let Some((through, before)) = cut else { return Ok(None) };
        // A stream that was behind may have held the cut back from the time that was asked for.
        let next = self.find(None, doc! { "_id": through + 1 }, 1, doc! { "projection": { "recordedOn": 1 } }).await?;
        Ok(Some(Horizon { through, before: next.first().map_or(before, |next| before.min(recorded_on(next))) }))
    }

    async fn one(&self, entity: Value<'_>, filter: Document, direction: i32) -> Result<Option<Entry>> {
        let found = self.find(Some(entity), filter, 1, doc! { "sort": { "_id": direction } }).await?;
        Ok(found.first().map(|stored| self.trail.read(stored)).transpose()?)
    }
}

/// A filter for the gaps in the whole collection, whose entity is null.
pub(crate) fn gaps(mut filter: Document) -> Document {
    filter.insert("operation", "gap");
    filter
}

pub(crate) fn position_of(stored: &Raw) -> i64 {
    stored.value().get("_id").and_then(Value::as_integer).unwrap_or_default()
}

pub(crate) fn recorded_on(stored: &Raw) -> DateTime {
    stored.value().get("recordedOn").and_then(Value::as_date).unwrap_or(DateTime::MIN)
}
