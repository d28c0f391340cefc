//! `lastevent history`, `search`, `entry`, `state`, `diff`, `blame` and `export`.

use std::io::Write;
use std::path::PathBuf;

use futures_util::TryStreamExt;
use lastevent::core::raw::Value;
use lastevent::core::{Changes, Json};
use lastevent::{Error, Result, Time};
use lastevent_history::{Filter, Format, History, Page, Paging, Point, Record, Span, State};
use serde::Serialize;

use crate::{Context, describe, output};

#[derive(clap::Subcommand)]
pub enum Question {
    /// Show what happened to an entity
    #[command(mut_arg("entity", |entity| entity.hide(true)))]
    History {
        #[command(flatten)]
        of: Entity,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        paging: Paging,
    },
    /// Find entries by actor, type, operation, changed path and time
    Search {
        collection: String,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        paging: Paging,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the entry at a position
    Entry {
        collection: String,
        position: i64,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show an entity's state, now or at a point
    State {
        #[command(flatten)]
        of: Entity,
        #[command(flatten)]
        point: Point,
    },
    /// Show what differs between two points of an entity
    Diff {
        #[command(flatten)]
        of: Entity,
        #[command(flatten)]
        span: Span,
    },
    /// Show who last changed each field of an entity
    #[command(mut_arg("effective_at", |time| time.hide(true)))]
    Blame {
        #[command(flatten)]
        of: Entity,
        #[command(flatten)]
        point: Point,
    },
    /// Write entries as JSON Lines or CSV, or the whole trail for verifying offline
    Export {
        collection: String,
        #[command(flatten)]
        filter: Filter,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        /// Write to this new file instead of standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Entity {
    collection: String,
    /// As it reads in JSON, without quotes; or exactly, as Extended JSON
    #[arg(allow_negative_numbers = true)]
    id: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Question {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let (Self::History { of: Entity { collection, .. }, .. }
        | Self::State { of: Entity { collection, .. }, .. }
        | Self::Diff { of: Entity { collection, .. }, .. }
        | Self::Blame { of: Entity { collection, .. }, .. }
        | Self::Search { collection, .. }
        | Self::Entry { collection, .. }
        | Self::Export { collection, .. }) = &self;
        let history = History::new(database, config.collection(collection)?);
        let json = history.json();
        match self {
            Self::History { of, filter, paging } => {
                show(&history.history(&of.id, &filter, &paging).await?, of.json, |page| entries(page, json));
            }
            Self::Search { filter, paging, json: as_json, .. } => {
                show(&history.search(&filter, &paging).await?, as_json, |page| entries(page, json));
            }
            Self::Entry { position, json: as_json, .. } => {
                show(&history.entry(position).await?, as_json, |record| table(std::slice::from_ref(record), json));
            }
            Self::State { of, point } => show(&history.state(&of.id, point).await?, of.json, |state| {
                output::line(summary(state));
                if let Some(document) = state.document() {
                    let fields = Value::from(document).fields();
                    let rows =
                        fields.map(|field| [String::from_utf8_lossy(field.key).into(), json.to_string(field.value)]);
                    output::table(["FIELD", "VALUE"], rows);
                }
            }),
            Self::Diff { of, span } => {
                let (from, to) = span.points();
                show(&history.diff(&of.id, from, to).await?, of.json, |diff| {
                    output::line(format!("from  {}\nto    {}", summary(&diff.from), summary(&diff.to)));
                    let Some(changes) = &diff.changes else { return };
                    let side = |value: Option<Value<'_>>| value.map_or_default(|value| json.to_string(value));
                    let changes = Changes::from_array(changes.value.value());
                    let rows = changes.iter().map(|change| [change.path.into(), side(change.old), side(change.value)]);
                    output::table(["PATH", "OLD", "NEW"], rows);
                });
            }
            Self::Blame { of, point } => show(&history.blame(&of.id, point).await?, of.json, |blame| {
                if blame.fields.is_empty() {
                    return output::line(format!("{:?}", blame.status));
                }
                let rows = blame.fields.iter().map(|field| {
                    let (by, value) = (&field.author, describe::short(field.value.value.value(), json));
                    let (actor, event_type) = (or_dash(by.actor.as_ref()), or_dash(by.event_type.as_ref()));
                    [field.path.clone(), value, actor, event_type, or_dash(by.recorded_on), or_dash(by.position)]
                });
                output::table(["PATH", "VALUE", "ACTOR", "TYPE", "RECORDED ON", "POSITION"], rows);
            }),
            Self::Export { filter, format, output, .. } => export(&history, &filter, format, output).await?,
        }
        Ok(())
    }
}

fn show<T: Serialize>(answer: &T, as_json: bool, for_people: impl FnOnce(&T)) {
    if as_json { output::json(answer) } else { for_people(answer) }
}

fn entries(page: &Page, json: Json) {
    if page.items.is_empty() {
        output::line("No entries match.");
    } else {
        table(&page.items, json);
    }
    if let Some(next) = &page.next {
        eprintln!("There is more: add --after {next}");
    }
}

fn table(records: &[Record], json: Json) {
    let rows = records.iter().flat_map(|record| {
        let event = &record.entry.event;
        let mut header = [
            record.entry.position.to_string(),
            Time(event.recorded_on).to_string(),
            or_dash(record.subject()),
            or_dash(event.version),
            event.event_type.clone(),
            or_dash(event.actor.as_ref()),
        ];
        details(record, json).into_iter().map(move |detail| {
            let [position, time, entity, version, event_type, actor] = std::mem::take(&mut header);
            [position, time, entity, version, event_type, actor, detail]
        })
    });
    output::table(["POSITION", "RECORDED ON", "ENTITY", "VERSION", "TYPE", "ACTOR", "CHANGES"], rows);
}

/// At least one line about what an entry changed.
fn details(record: &Record, json: Json) -> Vec<String> {
    let notes = [
        record.entry.is_erased().then(|| "(erased)".into()),
        record.corrects_position.map(|position| format!("corrects {position}")),
    ];
    let corrections = record.corrected_by.iter().map(|position| format!("corrected by {position}"));
    let mut lines = describe::event(&record.entry.event, json);
    lines.extend(notes.into_iter().flatten().chain(corrections));
    lines.resize(lines.len().max(1), String::new());
    lines
}

fn summary(state: &State) -> String {
    let entry = state
        .position
        .zip(state.recorded_on)
        .map(|(position, time)| format!(" (entry {position}, version {}, recorded on {time})", or_dash(state.version)));
    format!("{:?}{}", state.status, entry.unwrap_or_default())
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

async fn export(history: &History, filter: &Filter, format: Format, path: Option<PathBuf>) -> Result<()> {
    let unwritable = |error: std::io::Error| {
        Error::stop(format!("cannot write the export: {error}"), "Name a new file in a folder with room for it")
    };
    let mut chunks = history.export(filter, format).await?;
    let mut out: Box<dyn Write> = match &path {
        Some(path) => Box::new(std::fs::File::create_new(path).map_err(unwritable)?),
        None => Box::new(std::io::stdout()),
    };
    let written = async {
        while let Some(chunk) = chunks.try_next().await? {
            match out.write_all(&chunk) {
                Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => std::process::exit(141),
                written => written.map_err(unwritable)?,
            }
        }
        out.flush().map_err(unwritable)
    };
    // A cut file would pass for a whole one.
    written.await.inspect_err(|_| _ = path.as_ref().map(std::fs::remove_file))
}
