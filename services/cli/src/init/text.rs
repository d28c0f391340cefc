//! The config as commented TOML.

use std::fmt::{self, Display};

use lastevent::core::{Fields, StampNames};

use super::sample::{MAX_NAMES, Sample};
use super::survey::Finding;

const HEADER: &str = "\
# Written by `lastevent init` from a sample of each collection. docs/configuration.md lists every key.
# Any key can come from the environment instead, as in LASTEVENT_MONGODB__URI.
";

const NO_RABBITMQ: &str = "\
# Needed to publish events. The audit trail works without it.
# [rabbitmq]
# uri = \"amqp://localhost:5672/%2f\"
# exchange = \"events\"
";

/// The `[mongodb]` or `[rabbitmq]` section.
pub struct Connection<'a> {
    pub section: &'static str,
    pub uri: Option<&'a str>,
    pub keys: Vec<(&'static str, &'a str)>,
}

impl Connection<'_> {
    /// Whether the URI may hold a credential, before the host or in an option.
    pub fn is_withheld(&self) -> bool {
        let marks = ["@", "password", "authmechanismproperties"];
        self.uri.is_some_and(|uri| marks.iter().any(|mark| uri.to_lowercase().contains(mark)))
    }

    pub fn variable(&self, key: &str) -> String {
        format!("LASTEVENT_{}__{key}", self.section).to_uppercase()
    }
}

impl Display for Connection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "[{}]", self.section)?;
        if self.is_withheld() {
            writeln!(f, "# The URI holds credentials. Set {}, or name a file that holds it:", self.variable("uri"))?;
            writeln!(f, "# uri_file = \"/run/secrets/{}-uri\"", self.section)?;
        } else if let Some(uri) = self.uri {
            writeln!(f, "uri = {}", quoted(uri))?;
        }
        self.keys.iter().try_for_each(|(key, value)| writeln!(f, "{key} = {}", quoted(value)))
    }
}

pub fn config(mongodb: &Connection<'_>, rabbitmq: Option<&Connection<'_>>, findings: &[Finding]) -> String {
    let rabbitmq = rabbitmq.map_or(NO_RABBITMQ.into(), Connection::to_string);
    let mut sections = vec![HEADER.into(), mongodb.to_string(), rabbitmq];
    let (followed, others): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.is_followed);
    sections.extend(followed.into_iter().chain(others).map(collection));
    sections.join("\n")
}

fn collection(Finding { name, sample, is_followed, trail }: &Finding) -> String {
    let mut lines = vec!["[[collection]]".into(), format!("name = {}", quoted(name))];
    lines.push(format!("entity = {}  # the prefix of event types and routing keys", quoted(name)));
    if let Some(trail) = trail {
        lines.push(format!("trail = {}  # the usual name belongs to another collection", quoted(trail)));
    }
    lines.extend(stamp(sample));
    lines.extend(legacy_uuid(sample));
    lines.push("# Masked on the bus and in the trail. These are guesses from names: add what is missing.".into());
    if sample.secrets.len() == MAX_NAMES {
        lines.push(format!("# Only the first {MAX_NAMES} are listed. Write * for a key that varies."));
    }
    lines.push(format!("secret = {}", list(&sample.secrets)));
    lines.push("# Events carry their type, id and data. Name the fields that consumers may see too, or \"*\".".into());
    let fields: Vec<_> = sample.fields.iter().filter(|name| *name != "*" && Fields::new(&[name]).is_ok()).collect();
    if !fields.is_empty() {
        lines.push(format!("# Seen: {}", list(fields)));
    }
    lines.push("publish_fields = []".into());

    let Sample { stamped, documents, .. } = sample;
    let heading = match stamped {
        0 => format!("# No stamp in {documents} sampled documents. A write without one is recorded as Unattributed.\n"),
        _ => format!("# {stamped} of {documents} sampled documents have a stamp.\n"),
    };
    let prefix = if *is_followed { "" } else { "# " };
    lines.iter().fold(heading, |text, line| text + prefix + line + "\n")
}

fn stamp(sample: &Sample) -> Vec<String> {
    let usual = StampNames::default();
    let is_usual = |key, name: &str| match key {
        "last_event" => name == usual.last_event,
        "version" => name == usual.version,
        "last_modified_on" => name == usual.last_modified_on,
        "last_modified_by" => name == usual.last_modified_by,
        "type" => name.eq_ignore_ascii_case(&usual.event_type),
        "data" => name.eq_ignore_ascii_case(&usual.data),
        _ => name.eq_ignore_ascii_case(&usual.command_id),
    };
    let renamed = sample.stamp().into_iter().filter(|(key, name)| !is_usual(*key, name));
    let mut lines: Vec<_> = renamed.map(|(key, name)| format!("stamp.{key} = {}", quoted(name))).collect();
    if !sample.numeric_types.is_empty() {
        let types: Vec<_> = sample.numeric_types.iter().map(|number| format!("{number} = \"{number}\"")).collect();
        lines.push("# Event types are stored as numbers. Give them names before the first event is recorded.".into());
        lines.push(format!("event_types = {{ {} }}", types.join(", ")));
    }
    lines
}

fn legacy_uuid(sample: &Sample) -> Option<String> {
    sample.has_legacy_uuids.then(|| match sample.uuid_order() {
        Some(order) => format!("legacy_uuid = \"{order}\"  # the one byte order in which all sampled UUIDs are valid"),
        None => {
            "# legacy_uuid = \"csharp\"  # or java or python: who wrote the subtype 3 UUIDs? Unset, they show as base64"
                .into()
        }
    })
}

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    format!("[{}]", names.into_iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", "))
}

/// A TOML string on one line, so that it is safe in a comment too.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|letter| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => format!("\\u{:04X}", u32::from(letter)),
        _ => letter.into(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
