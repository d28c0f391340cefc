//! An entity's state at a point, and the diff between two.

use lastevent::bson::{Document, RawDocument, RawDocumentBuf, doc};
use lastevent::core::diff;
use lastevent::core::entry::Entry;
use lastevent::core::raw::Value;
use lastevent::{Event, Operation, Time};
use schemars::JsonSchema;
use serde::Serialize;

use crate::history::{Failure, History, Horizon, Result, gaps};
use crate::question::Point;
use crate::record::Plain;

/// What the trail can say about an entity at a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Present,
    /// It did not exist yet.
    Absent,
    /// It was deleted, or a baseline found it gone.
    Deleted,
    /// A gap hides it, or the time is before the baseline that first found it.
    Unknown,
    /// Its values were erased.
    Erased,
    /// Retention has dropped the entries that would tell.
    Pruned,
}

impl Status {
    /// What holds right after an entry.
    pub(crate) fn after(entry: &Entry) -> Self {
        match entry.event.operation {
            Operation::Gap => Self::Unknown,
            Operation::Erasure => Self::Erased,
            _ if entry.is_erased() => Self::Erased,
            Operation::Delete => Self::Deleted,
            _ if entry.event.state.is_none() => Self::Deleted,
            _ => Self::Present,
        }
    }

    /// What held before an entity's oldest entry.
    pub(crate) fn before(first: &Entry, horizon: Option<Horizon>) -> Self {
        match first.event.operation {
            Operation::Insert => Self::Absent,
            _ if horizon.is_some_and(|horizon| first.position <= horizon.through) => Self::Pruned,
            _ => Self::Unknown,
        }
    }
}

/// An entity at a point. The position, version and time are those of the last entry that it rests on.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub status: Status,
    pub position: Option<i64>,
    pub version: Option<i64>,
    pub recorded_on: Option<Time>,
    /// Null unless the entity is present.
    pub state: Option<Plain>,
}

impl State {
    pub(crate) fn new(status: Status, entry: Option<&Entry>, state: Option<Plain>) -> Self {
        Self {
            status,
            position: entry.map(|entry| entry.position),
            version: entry.and_then(|entry| entry.event.version),
            recorded_on: entry.map(|entry| Time(entry.event.recorded_on)),
            state: state.filter(|_| status == Status::Present),
        }
    }

    /// The document, if the entity is present.
    pub fn document(&self) -> Option<&RawDocument> {
        self.state.as_ref()?.value.value().as_document()
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Diff {
    pub from: State,
    pub to: State,
    /// An RFC 6902 patch with old values; null if either side is unknown, erased or pruned.
    pub changes: Option<Plain>,
}

/// What was known at a point, and the entry that says so.
pub(crate) struct Known {
    pub status: Status,
    pub entry: Option<Entry>,
    pub horizon: Option<Horizon>,
}

impl History {
    /// The entity's state at a point.
    pub async fn state(&self, id: &str, point: Point) -> Result<State> {
        let id = self.entity(id).await?;
        let known = self.known(id.value(), point).await?;
        if let Some(time) = point.effective_at {
            return self.effective(id.value(), &known, time.0).await;
        }
        let state = known.entry.as_ref().and_then(|entry| entry.event.state.as_deref());
        let state = state.map(|state| Plain::new(Value::from(state), self.json()));
        Ok(State::new(known.status, known.entry.as_ref(), state))
    }

    /// What differs between two points. An absent or deleted entity counts as empty.
    pub async fn diff(&self, id: &str, from: Point, to: Point) -> Result<Diff> {
        if matches!(from, Point { position: None, version: None, known_at: None, effective_at: None }) {
            return Err(Failure::Invalid("a diff needs a position, a version or a time to start from".into()));
        }
        let (from, to) = tokio::try_join!(self.state(id, from), self.state(id, to))?;
        let empty = RawDocumentBuf::new();
        let [old, new] = [&from, &to].map(|side| match side.status {
            Status::Absent | Status::Deleted => Some(&*empty),
            _ => side.document(),
        });
        let changes = old.zip(new).map(|(old, new)| Plain::new(diff(old, new).as_array(), self.json()));
        Ok(Diff { from, to, changes })
    }

    pub(crate) async fn known(&self, id: Value<'_>, point: Point) -> Result<Known> {
        let horizon = self.horizon().await?;
        let (by_then, is_pruned) = match (point.position, point.version, point.known_at) {
            (None, None, None) => (doc! {}, false),
            (Some(position), None, None) => {
                (doc! { "_id": { "$lte": position } }, horizon.is_some_and(|horizon| position < horizon.through))
            }
            (None, None, Some(time)) => {
                (doc! { "recordedOn": { "$lte": time.0 } }, horizon.is_some_and(|horizon| time.0 < horizon.before))
            }
            (None, Some(version), None) => return self.known_version(id, version, horizon).await,
            _ => return Err(Failure::Invalid("a point is a position, a version or a known-at time: give one".into())),
        };
        let (last, gap) =
            tokio::try_join!(self.last(id, own(id, by_then.clone())), self.last(Value::NULL, gaps(by_then.clone())))?;
        let known = |status, entry| Ok(Known { status, entry, horizon });
        let position = last.as_ref().map_or(0, |last| last.position);
        // An entry that pruning kept still speaks for its own position.
        if is_pruned && (last.is_none() || point.position != Some(position)) {
            return known(Status::Pruned, None);
        }
        let next = async || self.first(id, own(id, doc! { "_id": { "$gt": position } })).await;
        let status = match &last {
            Some(last) => Status::after(last),
            None => next().await?.map_or(Status::Absent, |first| Status::before(&first, horizon)),
        };
        let Some(gap) = gap.filter(|gap| gap.position > position) else { return known(status, last) };
        // A baseline is silent about an entity that did not exist before the gap and still does not.
        let stayed_away = status != Status::Present
            && self.has_resumed(gap.position, by_then).await?
            && next().await?.is_none_or(|next| {
                next.event.operation == Operation::Insert || next.event.operation == Operation::Erasure
            });
        if stayed_away { known(status, last) } else { known(Status::Unknown, Some(gap)) }
    }

    async fn known_version(&self, id: Value<'_>, version: i64, horizon: Option<Horizon>) -> Result<Known> {
        // Writes that skip the service keep the version, and are not part of it.
        let commanded = doc! { "version": version, "type": { "$nin": [Event::UNATTRIBUTED, "Deleted", "Baseline"] } };
        let entry = match self.last(id, commanded).await? {
            Some(entry) => Some(entry),
            None => self.first(id, doc! { "version": version }).await?,
        };
        let status = match (&entry, horizon) {
            (Some(entry), _) => Status::after(entry),
            (None, Some(_)) if self.first(id, doc! { "version": { "$lt": version } }).await?.is_none() => {
                Status::Pruned
            }
            (None, _) => return Err(Failure::NotFound(format!("the trail has no version {version} of this entity"))),
        };
        Ok(Known { status, entry, horizon })
    }

    /// Whether the audit worker had gone on after a gap.
    async fn has_resumed(&self, gap: i64, by_then: Document) -> Result<bool> {
        let changes =
            doc! { "_id": { "$gt": gap }, "operation": { "$in": ["baseline", "insert", "update", "delete"] } };
        let next = self.find(None, changes, 1, doc! { "hint": "_id_", "projection": { "_id": 1 } }).await?;
        let Some(next) = next.first().map(crate::history::position_of) else { return Ok(false) };
        Ok(!self.find(None, doc! { "$and": [{ "_id": next }, by_then] }, 1, doc! {}).await?.is_empty())
    }
}

/// Narrows a filter to the entity's own entries: one whose id is null shares it with the anchors.
pub(crate) fn own(id: Value<'_>, mut filter: Document) -> Document {
    if id.is_null() {
        filter.insert("operation", doc! { "$ne": Operation::Anchor.as_str() });
    }
    filter
}
