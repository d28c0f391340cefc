//! `lastevent tail`.

use std::fmt::Write;

use futures_util::TryStreamExt;
use futures_util::stream::select_all;
use lastevent::config::Collection;
use lastevent::core::cloudevent::{self, Detail};
use lastevent::core::entity_key;
use lastevent::trail::id_readings;
use lastevent::{Error, Event, Result, Time};

use crate::{Context, describe, output};

#[derive(clap::Args)]
pub struct Args {
    /// [default: all in the config]
    collections: Vec<String>,
    /// Only this entity's events; may be repeated
    #[arg(long = "entity", value_name = "ID", allow_negative_numbers = true)]
    entities: Vec<String>,
    /// Only events of this type, with gaps; may be repeated
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// End after this many events
    #[arg(long, value_name = "N")]
    limit: Option<std::num::NonZeroUsize>,
    /// Print JSON Lines: one CloudEvent to a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        self.collections.iter().try_for_each(|name| config.collection(name).map(drop))?;
        let is_chosen = |name| self.collections.is_empty() || self.collections.contains(name);
        let mut tails = Vec::new();
        for collection in config.collections.iter().filter(|collection| is_chosen(&collection.name)) {
            let batches = lastevent::stream::tail(database, collection).await?;
            let batches = batches.map_err(|error| error.during(&collection.name));
            tails.push(batches.map_ok(|events| self.render(&events, collection)));
        }
        if tails.is_empty() {
            return Err(Error::stop("the config has no collection to follow", "Add a [[collection]]"));
        }
        eprintln!("Waiting for events; Ctrl-C ends.");
        let (mut batches, mut left) = (select_all(tails), self.limit.map_or(usize::MAX, usize::from));
        while left > 0
            && let Some(texts) = batches.try_next().await?
        {
            texts.iter().take(left).for_each(output::line);
            left = left.saturating_sub(texts.len());
        }
        Ok(())
    }

    fn render(&self, events: &[Event], collection: &Collection) -> Vec<String> {
        let ids = self.entities.iter().flat_map(|text| id_readings(text, collection.rules.json));
        let ids: Vec<_> = ids.map(|id| entity_key(id.value())).collect();
        let fits_entity = |event: &&Event| {
            self.entities.is_empty() || event.is_collection_wide() || ids.contains(&entity_key(event.entity_id.value()))
        };
        let fits_type = |event: &&Event| {
            self.types.is_empty()
                || event.operation.is_always_delivered()
                || self.types.iter().any(|name| collection.rules.bare_type(name) == event.event_type)
        };
        let render = if self.json { json_line } else { readable };
        events.iter().filter(fits_entity).filter(fits_type).map(|event| render(event, collection)).collect()
    }
}

fn readable(event: &Event, Collection { rules, .. }: &Collection) -> String {
    let heading = [
        Some(Time(event.recorded_on).to_string()),
        Some(cloudevent::qualified_type(event, rules)),
        (!event.is_collection_wide()).then(|| rules.json.text(event.entity_id.value())),
        event.version.map(|version| format!("v{version}")),
        event.actor.as_ref().map(|actor| format!("by {actor}")),
    ];
    let heading = heading.into_iter().flatten().collect::<Vec<_>>().join("  ");
    let lines = [heading].into_iter().chain(describe::event(event, rules.json));
    lines.map(|line| output::printable(&line)).collect::<Vec<_>>().join("\n    ")
}

fn json_line(event: &Event, collection: &Collection) -> String {
    let mut body = Vec::new();
    cloudevent::write(&mut body, event, &collection.rules, Detail::Whole, None);
    // JSON leaves DEL and the C1 controls as they are, and terminals obey some of them.
    let mut line = String::with_capacity(body.len());
    for letter in String::from_utf8_lossy(&body).chars() {
        _ = if letter.is_control() { write!(line, "\\u{:04x}", u32::from(letter)) } else { line.write_char(letter) };
    }
    line
}
