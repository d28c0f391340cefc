//! Entries by filter, in pages that an index serves in order.

use lastevent::Operation;
use lastevent::bson::{Bson, DateTime, Document, doc};
use lastevent::core::Changes;
use lastevent::core::entry::path_keys;
use lastevent::core::raw::{OwnedValue, Value};
use lastevent::mongo::Raw;
use schemars::JsonSchema;
use serde::Serialize;

use crate::history::{Failure, History, Result, gaps, position_of, recorded_on};
use crate::pointer::touches;
use crate::question::{Filter, Order, Paging};
use crate::record::Record;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;
pub(crate) const MAX_PAGE_BYTES: usize = 16 << 20;
/// How many entries a page may read in search of those that changed a path.
const MAX_CANDIDATES: usize = 20_000;
const MAX_PATH_BYTES: usize = 1024;
const MAX_LINKS: usize = 10_000;

/// Some entries, and the way to the next ones.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Page {
    pub items: Vec<Record>,
    /// Pass it as `after` for the next page; null on the last one.
    pub next: Option<String>,
}

/// The place of an entry in a search's order.
#[derive(Clone, Copy)]
struct Cursor {
    recorded_on: DateTime,
    position: i64,
}

impl Cursor {
    fn of(stored: &Raw) -> Self {
        Self { recorded_on: recorded_on(stored), position: position_of(stored) }
    }

    fn parse(text: &str) -> Option<Self> {
        let (position, millis) = text.split_once('_')?;
        Some(Self { recorded_on: DateTime::from_millis(millis.parse().ok()?), position: position.parse().ok()? })
    }

    fn text(self) -> String {
        format!("{}_{}", self.position, self.recorded_on.timestamp_millis())
    }
}

/// Reads the entries that may match a filter, a batch at a time.
pub(crate) struct Walk {
    history: History,
    entity: Option<OwnedValue>,
    /// The entity's first position, if the collection's gaps after it are wanted too.
    gaps_after: Option<i64>,
    conditions: Vec<Document>,
    path: Option<String>,
    options: Document,
    order: Order,
    after: Option<Cursor>,
    is_done: bool,
}

impl Walk {
    pub async fn new(history: &History, filter: &Filter, order: Order) -> Result<Self> {
        if filter.path.as_ref().is_some_and(|path| !path.starts_with('/') || path.len() > MAX_PATH_BYTES) {
            let expected =
                format!("path must be a JSON Pointer such as /address/city, of up to {MAX_PATH_BYTES} bytes");
            return Err(Failure::Invalid(expected));
        }
        let entity = match &filter.entity {
            Some(text) => history.entity_if_any(text).await?,
            None => None,
        };
        // Each of these has an index of the same name.
        let indexed = [
            ("actor", filter.actor.as_deref().map(Bson::from)),
            ("type", filter.event_type.as_deref().map(|name| history.collection.rules.bare_type(name).into())),
            ("paths", filter.path.as_deref().map(|path| doc! { "$in": path_keys(path) }.into())),
            ("operation", filter.operation.map(|operation| operation.as_str().into())),
        ];
        let indexed: Vec<_> = indexed.into_iter().filter_map(|(field, is)| Some((field, is?))).collect();
        let direction = if order == Order::Asc { 1 } else { -1 };
        let by_time = doc! { "recordedOn": direction, "_id": direction };
        let options = match &indexed[..] {
            _ if entity.is_some() => doc! { "sort": { "_id": direction } },
            [] => doc! { "sort": by_time, "hint": "recordedOn" },
            [_] if filter.operation == Some(Operation::Update) => doc! { "sort": by_time, "hint": "recordedOn" },
            [(field, _)] => doc! { "sort": by_time, "hint": *field },
            // Only a trial tells which condition is the rarest.
            _ => doc! { "sort": by_time },
        };
        let times = [("$gte", filter.from), ("$lt", filter.to)]
            .into_iter()
            .filter_map(|(bound, time)| Some(doc! { "recordedOn": { bound: time?.0 } }));
        Ok(Self {
            history: history.clone(),
            is_done: filter.entity.is_some() && entity.is_none(),
            entity,
            gaps_after: None,
            conditions: indexed.into_iter().map(|(field, is)| doc! { field: is }).chain(times).collect(),
            path: filter.path.clone(),
            options,
            order,
            after: None,
        })
    }

    /// Reads only these fields, and those that the walk itself needs.
    pub fn keeping(mut self, fields: &[&str]) -> Self {
        let for_path = if self.path.is_some() { &["changes", "overflow", "seal"][..] } else { &[] };
        let fields = fields.iter().chain(for_path).chain(&["recordedOn"]);
        self.options.insert("projection", fields.map(|field| (field.to_string(), 1.into())).collect::<Document>());
        self
    }

    /// Up to `limit` more candidates; none at the end.
    pub async fn next(&mut self, limit: usize) -> Result<Vec<Raw>> {
        let beyond = if self.order == Order::Asc { "$gt" } else { "$lt" };
        let batch = match self.after {
            _ if self.is_done => Vec::new(),
            None => self.read(doc! {}, limit).await?,
            Some(after) if self.entity.is_some() => {
                self.read(doc! { "_id": { beyond: after.position } }, limit).await?
            }
            // Two reads give the index exact bounds, however many entries share a time.
            Some(Cursor { recorded_on, position }) => {
                match self.read(doc! { "recordedOn": recorded_on, "_id": { beyond: position } }, limit).await? {
                    ties if ties.is_empty() => self.read(doc! { "recordedOn": { beyond: recorded_on } }, limit).await?,
                    ties => ties,
                }
            }
        };
        self.is_done = batch.is_empty();
        self.after = batch.last().map(Cursor::of);
        Ok(batch)
    }

    /// Whether a candidate matches: the index also files an entry under the parents that it replaced.
    pub fn accepts(&self, stored: &Raw) -> bool {
        self.path.as_ref().is_none_or(|path| {
            let changes = stored.value().get("changes").map_or_default(Changes::from_array);
            changes.iter().any(|change| touches(&change, path))
        })
    }

    async fn read(&self, range: Document, limit: usize) -> Result<Vec<Raw>> {
        let conditions: Vec<_> = self.conditions.iter().cloned().chain([range]).collect();
        let (filter, entity) = (doc! { "$and": conditions }, self.entity.as_ref().map(OwnedValue::value));
        let mut batch = self.history.find(entity, filter.clone(), limit, self.options.clone()).await?;
        if let Some(first) = self.gaps_after {
            let mut filter = gaps(filter);
            filter.insert("_id", doc! { "$gt": first });
            let rank = |stored: &Raw| position_of(stored) * if self.order == Order::Asc { 1 } else { -1 };
            // Gaps past this batch wait for the next one, which may hold entries before them.
            let end = batch.last().map_or(i64::MAX, rank);
            let gaps = self.history.find(Some(Value::NULL), filter, limit, self.options.clone()).await?;
            batch.extend(gaps.into_iter().filter(|gap| rank(gap) < end));
            batch.sort_by_key(rank);
        }
        Ok(batch)
    }
}

impl History {
    /// The entries that match, by `recordedOn`; by position if the filter names an entity.
    pub async fn search(&self, filter: &Filter, paging: &Paging) -> Result<Page> {
        self.page(Walk::new(self, filter, paging.order.unwrap_or_default()).await?, paging).await
    }

    /// An entity's entries, and the gaps in the whole collection since its first.
    pub async fn history(&self, id: &str, filter: &Filter, paging: &Paging) -> Result<Page> {
        if filter.entity.is_some() {
            return Err(Failure::Invalid("a history is of one entity, and takes no entity filter".into()));
        }
        let filter = Filter { entity: Some(id.into()), ..filter.clone() };
        let mut walk = Walk::new(self, &filter, paging.order.unwrap_or_default()).await?;
        let entity = match &walk.entity {
            Some(entity) => entity.clone(),
            None => return self.entity(id).await.map(|_| Page::default()),
        };
        if !entity.value().is_null() && self.last(Value::NULL, gaps(doc! {})).await?.is_some() {
            walk.gaps_after = self.first(entity.value(), doc! {}).await?.map(|first| first.position);
        }
        self.page(walk, paging).await
    }

    /// The entry at a position.
    pub async fn entry(&self, position: i64) -> Result<Record> {
        let found = self.find(None, doc! { "_id": position }, 1, doc! {}).await?;
        match self.linked(&found).await?.pop() {
            Some(record) => Ok(record),
            None => Err(match self.horizon().await?.filter(|horizon| (1..=horizon.through).contains(&position)) {
                Some(horizon) => Failure::Pruned(horizon.through),
                None => Failure::NotFound(format!("the trail has no entry {position}")),
            }),
        }
    }

    pub(crate) fn record(&self, stored: &Raw) -> Result<Record> {
        Ok(Record::new(self.trail.read(stored)?, self.json()))
    }

    async fn page(&self, mut walk: Walk, paging: &Paging) -> Result<Page> {
        let limit = paging.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Failure::Invalid(format!("limit must be from 1 to {MAX_LIMIT}")));
        }
        let unreadable = || Failure::Invalid("after must be the `next` of an earlier page".into());
        walk.after = paging.after.as_deref().map(|text| Cursor::parse(text).ok_or_else(unreadable)).transpose()?;
        let (mut found, mut bytes, mut candidates, mut last) = (Vec::new(), 0, 0, None);
        let next = 'reading: loop {
            // One more than fits tells whether there is a next page. Misses make the batches grow.
            let batch = walk.next((limit + 1 - found.len()).max(candidates - found.len()).min(2000)).await?;
            if batch.is_empty() {
                break None;
            }
            for stored in batch {
                let is_match = walk.accepts(&stored);
                if is_match && found.len() == limit || bytes > MAX_PAGE_BYTES || candidates == MAX_CANDIDATES {
                    break 'reading last;
                }
                (last, candidates) = (Some(Cursor::of(&stored)), candidates + 1);
                if is_match {
                    bytes += stored.as_bytes().len();
                    // A copy, so that a few matches do not keep many whole replies alive.
                    found.push(Raw::from((*stored).to_owned()));
                }
            }
        };
        Ok(Page { items: self.linked(&found).await?, next: next.map(Cursor::text) })
    }

    /// The entries, each with the corrections to and from it within its entity.
    async fn linked(&self, entries: &[Raw]) -> Result<Vec<Record>> {
        let mut records = entries.iter().map(|stored| self.record(stored)).collect::<Result<Vec<_>>>()?;
        let commands: Vec<_> = records.iter().filter_map(|record| record.entry.event.command_id.as_deref()).collect();
        if commands.is_empty() && records.iter().all(|record| record.entry.event.corrects.is_none()) {
            return Ok(records);
        }
        let filter = doc! { "corrects": { "$exists": true, "$in": commands } };
        let options = doc! { "hint": "corrects", "projection": { "corrects": 1, "entityId": 1 } };
        let mut corrections = self.find(None, filter, MAX_LINKS, options).await?;
        corrections.sort_by_key(position_of);
        for Record { entry, corrects_position, corrected_by, .. } in &mut records {
            let (event, id) = (&entry.event, entry.event.entity_id.value());
            let is_of_this = |correction: &&Raw| {
                let field = |key| correction.value().get(key).unwrap_or(Value::NULL);
                field("corrects").as_str() == event.command_id.as_deref()
                    && lastevent::core::entity_key(field("entityId")) == lastevent::core::entity_key(id)
            };
            *corrected_by = corrections.iter().filter(is_of_this).map(position_of).collect();
            if let Some(command) = &event.corrects {
                let wrong = self.last(id, doc! { "commandId": command, "_id": { "$lt": entry.position } }).await?;
                *corrects_position = wrong.map(|wrong| wrong.position);
            }
        }
        Ok(records)
    }
}
