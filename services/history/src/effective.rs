//! What was in effect at a time, as opposed to what was known then.

use std::collections::{HashMap, HashSet};

use lastevent::Operation;
use lastevent::bson::{DateTime, doc};
use lastevent::core::entry::Entry;
use lastevent::core::paths;
use lastevent::core::raw::{OwnedValue, Value, Writer};

use crate::history::{History, Horizon, Result, gaps, position_of, recorded_on};
use crate::record::Plain;
use crate::state::{Known, State, Status, own};

const BATCH: usize = 1000;
const MAX_GAPS: usize = 100_000;

/// Of two settings of a field, the one with the later time wins, and then the later position.
type Rank = (DateTime, i64);

/// Takes an entity's entries in order, and keeps for each field the setting that wins at one time.
struct Fold {
    at: DateTime,
    horizon: Option<Horizon>,
    /// The last setting of all fields at once, and what it says of the entity.
    whole: (Rank, Status),
    /// By key: the winning rank, the key's place in the document, and the value unless it was removed.
    fields: HashMap<Vec<u8>, (Rank, usize, Option<OwnedValue>)>,
    /// When each command took effect, for the corrections that name it.
    commands: HashMap<String, DateTime>,
    /// What held after the entry before, in recorded order.
    previous: Option<Status>,
    last_used: Option<Entry>,
}

impl Fold {
    fn take(&mut self, entry: Entry) {
        let (event, status) = (&entry.event, Status::after(&entry));
        let previous = self.previous.replace(status).unwrap_or_else(|| {
            self.whole.1 = Status::before(&entry, self.horizon);
            self.whole.1
        });
        let corrected_at = event.corrects.as_ref().and_then(|command| {
            // A command from before the trail began has no time here, unless the correction gives one.
            self.commands.get(command).copied().or(Some(event.effective_on).filter(|time| *time != event.recorded_on))
        });
        let effective_on = corrected_at.unwrap_or(event.effective_on);
        self.commands.extend(event.command_id.clone().map(|command| (command, effective_on)));
        let rank = |time| (time, entry.position);
        let Some(state) = event.state.as_deref().filter(|_| status == Status::Present).map(Value::from) else {
            if status == Status::Deleted && effective_on <= self.at {
                // It also ends what earlier commands had dated after it.
                self.fields.clear();
                self.whole.0 = (DateTime::MIN, 0);
            }
            let is_used = self.set_whole(rank(effective_on), status);
            return self.note(is_used, entry);
        };

        let mut is_used = false;
        // Unless the entry follows on from a known state, any field may have changed unseen.
        let follows_on = match event.operation {
            Operation::Baseline => false,
            Operation::Insert => matches!(previous, Status::Absent | Status::Deleted),
            _ => previous == Status::Present,
        };
        if !follows_on {
            is_used = self.set_whole(rank(event.recorded_on), Status::Present);
            state.fields().for_each(|field| _ = self.set(rank(event.recorded_on), field.key, Some(field.value)));
        }
        let corrected = event.corrected.as_ref().filter(|_| corrected_at.is_some()).map(OwnedValue::value);
        let mut done = HashSet::new();
        for field in corrected.iter().flat_map(|fields| fields.fields()) {
            is_used |= self.set(rank(effective_on), field.key, Some(field.value));
            done.insert(field.key.to_vec());
        }
        // What a correction changes besides the corrected fields is new, and takes effect on its own date.
        let changed_at = if corrected.is_some() { event.effective_on } else { effective_on };
        let values: HashMap<_, _> = state.fields().map(|field| (field.key, field.value)).collect();
        for key in event.changes.iter().filter_map(|change| paths::keys(change.path).next()) {
            if done.insert(key.clone().into_bytes()) {
                is_used |= self.set(rank(changed_at), key.as_bytes(), values.get(key.as_bytes()).copied());
            }
        }
        self.note(is_used || effective_on <= self.at, entry);
    }

    /// A gap in the whole collection.
    fn take_gap(&mut self, rank: Rank) {
        self.previous = Some(Status::Unknown);
        self.set_whole(rank, Status::Unknown);
    }

    fn set_whole(&mut self, rank: Rank, status: Status) -> bool {
        let wins = rank.0 <= self.at && rank > self.whole.0;
        if wins {
            self.whole = (rank, status);
        }
        wins
    }

    fn set(&mut self, rank: Rank, key: &[u8], value: Option<Value<'_>>) -> bool {
        let earlier = self.fields.get(key);
        let wins = rank.0 <= self.at && earlier.is_none_or(|(earlier, ..)| rank > *earlier);
        if wins {
            let place = earlier.map_or(self.fields.len(), |(_, place, _)| *place);
            self.fields.insert(key.to_vec(), (rank, place, value.map(OwnedValue::from)));
        }
        wins
    }

    fn note(&mut self, is_used: bool, entry: Entry) {
        if is_used {
            self.last_used = Some(entry);
        }
    }

    fn finish(self, history: &History) -> State {
        let (since, status) = self.whole;
        let standing = self.fields.iter().filter(|(_, (rank, ..))| *rank >= since);
        let mut fields: Vec<_> =
            standing.filter_map(|(key, (_, place, value))| Some((place, key, value.as_ref()?))).collect();
        fields.sort_by_key(|(place, ..)| **place);
        let mut state = Writer::new();
        fields.iter().for_each(|(_, key, value)| _ = state.value(key, value.value()));
        let is_created = matches!(status, Status::Absent | Status::Deleted) && !fields.is_empty();
        let status = if is_created { Status::Present } else { status };
        State::new(status, self.last_used.as_ref(), Some(Plain::new(state.finish(), history.json())))
    }
}

impl History {
    /// The state in effect at `at`, from the entries up to what was `known`.
    pub(crate) async fn effective(&self, id: Value<'_>, known: &Known, at: DateTime) -> Result<State> {
        if known.horizon.is_some_and(|horizon| at < horizon.before) {
            return Ok(State::new(Status::Pruned, None, None));
        }
        let Some(end) = known.entry.as_ref().map(|entry| entry.position) else {
            return Ok(State::new(known.status, None, None));
        };
        let ascending = doc! { "sort": { "_id": 1 } };
        let gaps =
            self.find(Some(Value::NULL), gaps(doc! { "_id": { "$lte": end } }), MAX_GAPS, ascending.clone()).await?;
        let gaps: Vec<Rank> = gaps.iter().map(|gap| (recorded_on(gap), position_of(gap))).collect();
        let mut gaps = gaps.into_iter().peekable();
        let mut fold = Fold {
            at,
            horizon: known.horizon,
            whole: ((DateTime::MIN, 0), Status::Absent),
            fields: HashMap::new(),
            commands: HashMap::new(),
            previous: None,
            last_used: None,
        };
        let mut after = 0;
        loop {
            let filter = own(id, doc! { "_id": { "$gt": after, "$lte": end } });
            let batch = self.find(Some(id), filter, BATCH, ascending.clone()).await?;
            let Some(last) = batch.last() else { break };
            after = position_of(last);
            for stored in &batch {
                let entry = self.trail.read(stored)?;
                while let Some(gap) = gaps.next_if(|(_, position)| *position < entry.position) {
                    // An entity that is next seen being created was not there for the gap to hide.
                    if fold.previous == Some(Status::Present)
                        || fold.previous.is_some() && entry.event.operation != Operation::Insert
                    {
                        fold.take_gap(gap);
                    }
                }
                fold.take(entry);
            }
        }
        gaps.for_each(|gap| fold.take_gap(gap));
        Ok(fold.finish(self))
    }
}
