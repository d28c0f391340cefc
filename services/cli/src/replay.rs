//! `lastevent replay`.

use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};
use lastevent::config::Collection;
use lastevent::{Error, Result, Time, Trail};
use lastevent_history::Moment;
use lastevent_publisher::replay::{Replay, Report, Selection};
use lastevent_publisher::{Broker, Destination};

use crate::{Context, output};

#[derive(clap::Args)]
pub struct Args {
    collection: String,
    /// The first position in the trail
    #[arg(long, value_name = "POSITION", value_parser = clap::value_parser!(i64).range(1..))]
    from: Option<i64>,
    /// The last position
    #[arg(long, value_name = "POSITION", value_parser = clap::value_parser!(i64).range(1..))]
    to: Option<i64>,
    /// Only entries recorded at or after this time, such as 2027-01-02T10:00:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Only entries recorded before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// Only this entity's entries; may be repeated
    #[arg(long = "entity", value_name = "ID", allow_negative_numbers = true)]
    entities: Vec<String>,
    /// Only events of this type, with gaps and erasures; may be repeated
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// Send to this queue alone, whatever its bindings [default: the exchange]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Count what would be sent, without connecting to RabbitMQ
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, Context { config, database }: &Context) -> Result<ExitCode> {
        let collection = config.collection(&self.collection)?;
        let selection = self.selection(&Trail::new(database, collection), collection).await?;
        let mut replay = Replay::new(database, collection, &selection).await?;
        let destination = match self.dry_run {
            true => None,
            false => Some(Destination::connect(Broker::new(config.rabbitmq()?), self.queue.clone()).await?),
        };

        let style = ProgressStyle::with_template("{wide_bar} position {pos} of {len}, {eta} left");
        let bar = ProgressBar::new(replay.report().last_position as u64).with_style(style.expect("a valid template"));
        let outcome = tokio::select! {
            outcome = replay.run(destination, |report| bar.set_position(report.position as u64)) => outcome,
            _ = tokio::signal::ctrl_c() => Err(Error::stop("interrupted", "Run it again")),
        };
        bar.finish_and_clear();
        let report = replay.report();
        outcome.map_err(|error| {
            error.during(format!("the replay stopped, and can go on with --from {}", report.position + 1))
        })?;
        self.print(report);
        Ok(if report.unroutable.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn selection(&self, trail: &Trail, collection: &Collection) -> Result<Selection> {
        let (from, to) = (self.from, self.to);
        let [since, until] = [self.since, self.until].map(|moment| moment.map(|moment| Time(moment.0)));
        if from.zip(to).is_some_and(|(from, to)| from > to)
            || since.zip(until).is_some_and(|(since, until)| since >= until)
        {
            return Err(Error::stop(
                "the range ends before it begins",
                "Check --from and --to, or --since and --until",
            ));
        }
        let mut entities = Vec::new();
        for text in &self.entities {
            let unknown = || Error::stop(format!("{} has no entity {text:?}", collection.trail), "Check --entity");
            entities.push(trail.resolve_id(collection, text).await?.ok_or_else(unknown)?.value().to_bson()?);
        }
        Ok(Selection { from, to, since, until, entities, types: self.types.clone() })
    }

    fn print(&self, report: &Report) {
        if self.json {
            return output::json(report);
        }
        let sent = if self.dry_run { "would be sent" } else { "sent" };
        let groups = [(sent, &report.sent), ("unroutable", &report.unroutable)];
        let rows = groups.iter().flat_map(|(outcome, counts)| {
            counts.iter().map(|(event_type, count)| [event_type.clone(), count.to_string(), outcome.to_string()])
        });
        match report.sent.is_empty() && report.unroutable.is_empty() {
            true => output::line("Nothing to send."),
            false => output::table(["TYPE", "MESSAGES", "OUTCOME"], rows),
        }
        let notes = [
            (report.erased, "without values, because the entity was erased"),
            (report.withheld, "left out by publish_types"),
            (report.unroutable.values().sum(), "reached no queue: bind one, and replay those types with --type"),
        ];
        for (count, note) in notes.into_iter().filter(|(count, _)| *count > 0) {
            output::line(format!("{count} {note}"));
        }
    }
}
