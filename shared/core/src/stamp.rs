//! Reading the stamp, whichever language wrote it.

use bson::DateTime;
use serde::Deserialize;

use crate::raw::{Field, OwnedValue, Value, Writer};
use crate::rules::Rules;

/// Longer types, actors and ids are cut, so that an entry's indexed fields stay small.
const MAX_TEXT_BYTES: usize = 1024;

/// What the fields of the stamp are called.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StampNames {
    pub last_event: String,
    pub version: String,
    pub last_modified_on: String,
    pub last_modified_by: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub data: String,
    pub command_id: String,
}

impl Default for StampNames {
    fn default() -> Self {
        Self {
            last_event: "lastEvent".into(),
            version: "version".into(),
            last_modified_on: "lastModifiedOn".into(),
            last_modified_by: "lastModifiedBy".into(),
            event_type: "type".into(),
            data: "data".into(),
            command_id: "commandId".into(),
        }
    }
}

impl StampNames {
    /// Whether this top-level key belongs to the stamp.
    pub fn includes(&self, key: &[u8]) -> bool {
        self.top_level().contains(&key)
    }

    fn top_level(&self) -> [&[u8]; 4] {
        [&self.last_event, &self.version, &self.last_modified_on, &self.last_modified_by].map(String::as_bytes)
    }
}

/// A document, split into its state and its stamp.
pub(crate) struct Image<'a> {
    pub state: Vec<Field<'a>>,
    pub last_event: Option<Value<'a>>,
    pub version: Option<i64>,
    pub modified_on: Option<Value<'a>>,
    pub modified_by: Option<Value<'a>>,
}

impl<'a> Image<'a> {
    pub fn new(document: Value<'a>, names: &StampNames) -> Self {
        let (names, mut stamp, mut state) = (names.top_level(), [None; 4], Vec::with_capacity(32));
        for field in document.fields() {
            match names.iter().position(|name| *name == field.key) {
                Some(slot) => stamp[slot] = Some(field.value).filter(|value| !value.is_null()),
                None => state.push(field),
            }
        }
        let [last_event, version, modified_on, modified_by] = stamp;
        Self { state, last_event, version: version.and_then(Value::as_integer), modified_on, modified_by }
    }
}

/// How well a document's stamp serves attribution.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StampQuality {
    /// There is no readable event, so the write was `Unattributed`.
    Missing,
    /// Nothing but the event, of this type, changes with a command. The same one twice looks like a shell's write.
    Ambiguous(String),
    Distinct,
}

impl StampQuality {
    pub fn of(document: Value<'_>, rules: &Rules) -> Self {
        let image = Image::new(document, &rules.stamp);
        let Some(mut command) = image.last_event.and_then(|last_event| Command::read(last_event, rules)) else {
            return Self::Missing;
        };
        let is_distinct = command.id.is_some() || image.version.is_some() || image.modified_on.is_some();
        command.events.pop().filter(|_| !is_distinct).map_or(Self::Distinct, |(name, _)| Self::Ambiguous(name))
    }
}

/// What `lastEvent` says about the command that wrote it.
#[derive(Default)]
pub(crate) struct Command<'a> {
    /// Types and masked data, in order; never empty.
    pub events: Vec<(String, Option<OwnedValue>)>,
    pub id: Option<Value<'a>>,
    pub correlation_id: Option<Value<'a>>,
    pub traceparent: Option<Value<'a>>,
    pub reason: Option<Value<'a>>,
    pub effective_on: Option<DateTime>,
    pub corrects: Option<Value<'a>>,
    pub corrected: Option<Value<'a>>,
    pub deletes: bool,
}

impl<'a> Command<'a> {
    /// `None` unless every event in `last_event` has a type.
    pub fn read(last_event: Value<'a>, rules: &Rules) -> Option<Self> {
        let mut command = Self::default();
        command.read_events(last_event, rules)?;
        (1..=usize::from(u16::MAX)).contains(&command.events.len()).then_some(command)
    }

    /// The `commandId` alone, which is all that attribution asks of the earlier state.
    pub fn id_in(last_event: Value<'a>, names: &StampNames) -> Option<Value<'a>> {
        if last_event.is_array() {
            return last_event.items().filter_map(|event| Self::id_in(event, names)).last();
        }
        let ids = last_event.fields().filter(|field| field.key.eq_ignore_ascii_case(names.command_id.as_bytes()));
        ids.map(|field| field.value).find(|id| !id.is_null())
    }

    fn read_events(&mut self, value: Value<'a>, rules: &Rules) -> Option<()> {
        if value.is_array() {
            value.items().try_for_each(|event| self.read_events(event, rules))
        } else if value.is_document() {
            self.read_event(value, rules)
        } else {
            self.events.push((type_name(value, rules)?, None));
            Some(())
        }
    }

    fn read_event(&mut self, event: Value<'a>, rules: &Rules) -> Option<()> {
        let (mut event_type, mut data, mut inline_data) = (None, None, Vec::new());
        for field in event.fields() {
            // Any letter case, so that PascalCase writers need to name only the top-level fields.
            let is = |name: &str| field.key.eq_ignore_ascii_case(name.as_bytes());
            let value = Some(field.value).filter(|value| !value.is_null());
            match field.key {
                _ if is(&rules.stamp.event_type) && event_type.is_none() => event_type = value,
                _ if is(&rules.stamp.data) => data = value,
                _ if is(&rules.stamp.command_id) => self.id = value.or(self.id),
                _ if is("correlationId") => self.correlation_id = value,
                _ if is("traceparent") => self.traceparent = value,
                _ if is("effectiveOn") => self.effective_on = value.and_then(Value::as_date),
                _ if is("corrects") => self.corrects = value,
                _ if is("corrected") => self.corrected = value.filter(|value| value.is_document()),
                _ if is("deletes") => self.deletes = field.value.is_true(),
                _ if is("preceding") => field.value.items().try_for_each(|event| self.read_events(event, rules))?,
                b"reason" => self.reason = value,
                _ => inline_data.push(field),
            }
        }
        let gathered;
        let mut data: Option<Value<'_>> = data;
        if !inline_data.is_empty() {
            let mut document = Writer::new();
            data.inspect(|data| _ = document.value(&rules.stamp.data, *data));
            inline_data.iter().for_each(|field| _ = document.encoded(field.encoded));
            gathered = document.finish();
            // Beside a `data` document, other keys are the writer's own bookkeeping.
            data = data.filter(|data| data.is_document()).or(Some((&gathered).into()));
        }
        let data = data.map(|data| OwnedValue::written(|out| rules.secrets.write_event_data(out, data)));
        self.events.push((type_name(event_type?, rules)?, data));
        Some(())
    }
}

fn type_name(value: Value<'_>, rules: &Rules) -> Option<String> {
    if value.is_array() {
        // .NET lists a class hierarchy in `_t`, the most derived class last.
        return type_name(value.items().last()?, rules);
    }
    match value.as_integer() {
        Some(number) => Some(rules.event_types.get(&number).cloned().unwrap_or_else(|| number.to_string())),
        None => value.as_text().filter(|text| !text.is_empty()).map(|_| short_text(value, rules)),
    }
}

pub(crate) fn short_text(value: Value<'_>, rules: &Rules) -> String {
    let mut text = rules.json.text(value);
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}
