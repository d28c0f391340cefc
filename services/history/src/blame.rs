//! Who last changed each field.

use std::collections::BTreeMap;
use std::ops::Bound;

use lastevent::bson::doc;
use lastevent::core::Change;
use lastevent::core::entry::Entry;
use lastevent::core::paths::{ancestors, push_key};
use lastevent::core::raw::Value;
use lastevent::{Operation, Time};
use schemars::JsonSchema;
use serde::Serialize;

use crate::history::{Failure, History, Result, gaps, position_of};
use crate::pointer::touches;
use crate::question::Point;
use crate::record::Plain;
use crate::state::{Status, own};

const BATCH: usize = 200;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Blame {
    pub status: Status,
    /// Empty unless the entity is present.
    pub fields: Vec<BlamedField>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BlamedField {
    pub path: String,
    pub value: Plain,
    #[serde(flatten)]
    pub author: Author,
}

/// The entry that last changed a field. All is null if a gap, an erasure or pruning hides it.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    pub position: Option<i64>,
    pub version: Option<i64>,
    pub operation: Option<&'static str>,
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    pub actor: Option<String>,
    pub recorded_on: Option<Time>,
}

impl From<&Entry> for Author {
    fn from(Entry { position, event, .. }: &Entry) -> Self {
        Self {
            position: Some(*position),
            version: event.version,
            operation: Some(event.operation.as_str()),
            event_type: Some(event.event_type.clone()),
            actor: event.actor.clone(),
            recorded_on: Some(Time(event.recorded_on)),
        }
    }
}

impl History {
    /// The entry that last changed each field of the state at a point. An array is one field.
    pub async fn blame(&self, id: &str, point: Point) -> Result<Blame> {
        if point.effective_at.is_some() {
            return Err(Failure::Invalid("blame follows the recorded order, and takes no effective-at time".into()));
        }
        let id = self.entity(id).await?;
        let (id, mut fields) = (id.value(), Vec::new());
        let known = self.known(id, point).await?;
        let present = known.entry.as_ref().filter(|_| known.status == Status::Present);
        let Some((end, state)) = present.and_then(|entry| Some((entry.position, entry.event.state.as_deref()?))) else {
            return Ok(Blame { status: known.status, fields });
        };
        self.collect_fields(&mut String::new(), state.into(), &mut fields);
        let mut open: BTreeMap<_, _> =
            fields.iter().enumerate().map(|(index, field)| (field.path.clone(), index)).collect();

        let gap = self.last(Value::NULL, gaps(doc! { "_id": { "$lt": end } })).await?.map_or(0, |gap| gap.position);
        let mut before = end + 1;
        'entries: while !open.is_empty() {
            let filter = own(id, doc! { "_id": { "$gt": gap, "$lt": before } });
            let batch = self.find(Some(id), filter, BATCH, doc! { "sort": { "_id": -1 } }).await?;
            let Some(last) = batch.last() else { break };
            before = position_of(last);
            for stored in &batch {
                let entry = self.trail.read(stored)?;
                if Status::after(&entry) != Status::Present {
                    break 'entries;
                }
                if entry.event.operation == Operation::Baseline {
                    // An older entry may still tell more: a baseline can be taken without a gap.
                    open.values().for_each(|index| fields[*index].author = (&entry).into());
                }
                for change in entry.event.changes.iter() {
                    for path in touched(&open, &change) {
                        open.remove(&path).inspect(|index| fields[*index].author = (&entry).into());
                    }
                }
            }
        }
        Ok(Blame { status: known.status, fields })
    }

    fn collect_fields(&self, path: &mut String, document: Value<'_>, fields: &mut Vec<BlamedField>) {
        for field in document.fields() {
            let parent = path.len();
            push_key(path, field.key);
            if field.value.is_document() && field.value.fields().next().is_some() {
                self.collect_fields(path, field.value, fields);
            } else {
                let value = Plain::new(field.value, self.json());
                fields.push(BlamedField { path: path.clone(), value, author: Author::default() });
            }
            path.truncate(parent);
        }
    }
}

/// Those of the open fields that a change touched, found without trying each.
fn touched(open: &BTreeMap<String, usize>, change: &Change<'_>) -> Vec<String> {
    let at_or_above = ancestors(change.path).chain([change.path]).filter(|path| open.contains_key(*path));
    let prefix = format!("{}/", change.path);
    let from_prefix =
        open.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded)).map(|(path, _)| path.as_str());
    // An added parent brought every field in it, so only a replaced one needs comparing.
    let below = from_prefix
        .take_while(|path| path.starts_with(&prefix))
        .filter(|path| change.old.is_none() || touches(change, path));
    at_or_above.chain(below).map(String::from).collect()
}
