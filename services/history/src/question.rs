//! What can be asked. Each type is at once a library argument, a query string and a set of flags.

use std::str::FromStr;

use lastevent::bson::DateTime;
use lastevent::{Operation, Time};
use schemars::JsonSchema;
use serde::Deserialize;

/// A time in RFC 3339, or a date for its start in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct Moment(#[schemars(with = "String")] pub DateTime);

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = text.parse::<Time>().or_else(|_| format!("{text}T00:00:00Z").parse());
        time.map(|time| Self(time.0)).map_err(|_| "expected a time like 2027-01-02T10:00:00Z or a date like 2027-01-02")
    }
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Which entries; each condition that is set must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::Args)]
pub struct Filter {
    /// Only the entity with this id
    #[arg(long, value_name = "ID")]
    pub entity: Option<String>,
    /// Only what this actor did
    #[arg(long)]
    pub actor: Option<String>,
    /// Only this event type, such as Relocated or Unattributed
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// Only insert, update, delete, baseline, gap, erasure or anchor
    #[arg(long, value_parser = |text: &str| Operation::parse(text).ok_or("see --help for the operations"))]
    #[schemars(with = "Option<String>")]
    pub operation: Option<Operation>,
    /// Only changes to this JSON Pointer or below it, such as /address/city
    #[arg(long, value_name = "POINTER")]
    pub path: Option<String>,
    /// Only what was recorded at or after this time
    #[arg(long, value_name = "TIME")]
    pub from: Option<Moment>,
    /// Only what was recorded before this time
    #[arg(long, value_name = "TIME")]
    pub to: Option<Moment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Order {
    Asc,
    #[default]
    Desc,
}

/// Which page of the entries.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, clap::Args)]
pub struct Paging {
    /// Oldest first (asc) or newest first (desc, the default)
    #[arg(long)]
    pub order: Option<Order>,
    /// From 1 to 1000 entries; 50 by default
    #[arg(long)]
    pub limit: Option<usize>,
    /// The `next` of the page before
    #[arg(long, value_name = "CURSOR")]
    pub after: Option<String>,
}

/// A point in an entity's life; the latest, if nothing is set.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, clap::Args)]
#[serde(rename_all = "camelCase")]
pub struct Point {
    /// After the entity's last entry at or before this position
    #[arg(long)]
    pub position: Option<i64>,
    /// As the command that made this version left it
    #[arg(long)]
    pub version: Option<i64>,
    /// After the last entry recorded by this time
    #[arg(long, value_name = "TIME")]
    pub known_at: Option<Moment>,
    /// What was in effect at this time, with back-dated commands and corrections
    #[arg(long, value_name = "TIME")]
    pub effective_at: Option<Moment>,
}

/// The two points of a diff.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, clap::Args)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    /// From the state at this position
    #[arg(long, value_name = "POSITION")]
    pub from_position: Option<i64>,
    /// From this version
    #[arg(long, value_name = "VERSION")]
    pub from_version: Option<i64>,
    /// From what was known at this time
    #[arg(long, value_name = "TIME")]
    pub from_known_at: Option<Moment>,
    /// From what was in effect at this time
    #[arg(long, value_name = "TIME")]
    pub from_effective_at: Option<Moment>,
    /// To the state at this position
    #[arg(long, value_name = "POSITION")]
    pub to_position: Option<i64>,
    /// To this version
    #[arg(long, value_name = "VERSION")]
    pub to_version: Option<i64>,
    /// To what was known at this time
    #[arg(long, value_name = "TIME")]
    pub to_known_at: Option<Moment>,
    /// To what was in effect at this time
    #[arg(long, value_name = "TIME")]
    pub to_effective_at: Option<Moment>,
}

impl Span {
    pub fn points(self) -> (Point, Point) {
        let point = |position, version, known_at, effective_at| Point { position, version, known_at, effective_at };
        (
            point(self.from_position, self.from_version, self.from_known_at, self.from_effective_at),
            point(self.to_position, self.to_version, self.to_known_at, self.to_effective_at),
        )
    }
}
