//! A `[[collection]]` section.

use std::collections::BTreeMap;
use std::sync::Arc;

use lastevent_core::{Event, Fields, Json, LegacyUuid, Operation, Rules, Secrets, StampNames};
use serde::Deserialize;

use super::Unroutable;
use crate::error::{Error, Result};

const MAX_PARTITIONS: usize = 256;

/// One collection of entities, and what the workers do with it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collection {
    pub name: String,
    pub rules: Arc<Rules>,
    /// The name of its audit trail's collection.
    pub trail: String,
    pub publish: bool,
    pub audit: bool,
    /// Whether the audit worker begins with the documents that already exist.
    pub baseline: bool,
    pub erasable: bool,
    /// How many streams the publisher splits it into.
    pub partitions: usize,
    pub unroutable: Unroutable,
    publish_fields: Option<Fields>,
    publish_types: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Settings {
    name: String,
    entity: Option<String>,
    trail: Option<String>,
    #[serde(default)]
    secret: Vec<String>,
    publish_fields: Option<Vec<String>>,
    publish_types: Option<Vec<String>>,
    publish: Option<bool>,
    audit: Option<bool>,
    baseline: Option<bool>,
    erasable: Option<bool>,
    partitions: Option<usize>,
    #[serde(default)]
    unroutable: Unroutable,
    #[serde(default)]
    stamp: StampNames,
    #[serde(default)]
    event_types: BTreeMap<String, String>,
    legacy_uuid: Option<LegacyUuid>,
}

impl Collection {
    /// A collection with default settings, for a program that has no config file.
    pub fn new(database: &str, name: &str) -> Result<Self> {
        Settings { name: name.into(), ..Settings::default() }.resolve(database)
    }

    /// What `state` and `changes` show on the bus. There is no default: the owner decides.
    pub fn publish_fields(&self) -> Result<&Fields> {
        self.publish_fields.as_ref().ok_or_else(|| {
            Error::stop(
                format!("collection {} does not say which fields go on the bus", self.name),
                r#"Set publish_fields to ["*"] for all, [] for none, or a list of fields; or set publish = false"#,
            )
        })
    }

    /// The types that go on the bus beside gaps and erasures; `None` for all.
    pub fn publish_types(&self) -> Option<&[String]> {
        self.publish_types.as_deref().filter(|types| !types.iter().any(|name| name == "*"))
    }

    /// Whether `publish_types` lets the event on the bus.
    pub fn publishes(&self, event: &Event) -> bool {
        if event.operation == Operation::Anchor {
            return false;
        }
        event.operation.is_always_delivered()
            || self.publish_types().is_none_or(|types| types.contains(&event.event_type))
    }

    pub(super) fn check_beside(&self, others: &[Arc<Self>]) -> Result<()> {
        let mut taken = others.iter().flat_map(|other| [&other.name, &other.trail]);
        match taken.find(|name| **name == self.name || **name == self.trail) {
            Some(name) => Err(Error::stop(
                format!("{name} is named twice"),
                "Give each [[collection]] its own name and its own trail",
            )),
            None => Ok(()),
        }
    }
}

impl Settings {
    pub(super) fn resolve(self, database: &str) -> Result<Collection> {
        let name = self.name.clone();
        self.check(database).map_err(|error| error.during(format!("collection {name:?}")))
    }

    fn check(self, database: &str) -> Result<Collection> {
        let trail = self.trail.unwrap_or_else(|| format!("{}_audit", self.name));
        let is_usable = |name: &str| {
            !name.is_empty()
                && name.trim() == name
                && !name.contains(['$', '\0'])
                && !name.starts_with("system.")
                && !name.starts_with("lastevent_")
        };
        if !is_usable(&self.name) || !is_usable(&trail) || trail == self.name {
            let remedy =
                "Use two different names, without $ or outer spaces, that do not begin with system. or lastevent_";
            return Err(Error::stop("the name or the trail cannot be used", remedy));
        }
        let partitions = self.partitions.unwrap_or(1);
        check_partitions(partitions)?;
        let numbered = self.event_types.into_iter().map(|(number, name)| match number.parse() {
            Ok(number) => Ok((number, name)),
            Err(_) => Err(Error::stop(
                format!("event_types has the key {number:?}"),
                r#"Write the number first: { 1 = "Registered" }"#,
            )),
        });
        let bad_path = |key| move |error| Error::stop(error, format!("Correct it in {key}"));
        let rules = Rules {
            source: format!("/{database}/{}", self.name),
            entity: self.entity.unwrap_or_else(|| self.name.clone()),
            event_types: numbered.collect::<Result<_>>()?,
            secrets: Secrets::new(&self.secret, &self.stamp).map_err(bad_path("secret"))?,
            stamp: self.stamp,
            json: Json { legacy_uuid: self.legacy_uuid },
        };
        Ok(Collection {
            trail,
            publish: self.publish.unwrap_or(true),
            audit: self.audit.unwrap_or(true),
            baseline: self.baseline.unwrap_or(true),
            erasable: self.erasable.unwrap_or(true),
            partitions,
            unroutable: self.unroutable,
            publish_fields: self
                .publish_fields
                .map(|fields| Fields::new(&fields))
                .transpose()
                .map_err(bad_path("publish_fields"))?,
            publish_types: self
                .publish_types
                .map(|types| types.iter().map(|name| rules.bare_type(name).into()).collect()),
            rules: Arc::new(rules),
            name: self.name,
        })
    }
}

pub(crate) fn check_partitions(partitions: usize) -> Result<()> {
    let refusal = || Error::stop(format!("partitions is {partitions}"), format!("Choose from 1 to {MAX_PARTITIONS}"));
    (1..=MAX_PARTITIONS).contains(&partitions).ok_or_else(refusal)
}
