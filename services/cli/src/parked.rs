//! `lastevent parked`.

use lastevent::bson::{Document, doc};
use lastevent::{Error, Result};
use lastevent_publisher::parked::Parking;
use lastevent_publisher::{Broker, Destination};

use crate::{Context, output};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value = "list")]
    action: Action,
    /// Only this collection's events
    #[arg(long)]
    collection: Option<String>,
    /// Only events of this type, such as customer.Relocated
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only the event with this id
    #[arg(long)]
    id: Option<String>,
    /// Discard without a filter
    #[arg(long)]
    all: bool,
    /// The most to list
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    List,
    Retry,
    Discard,
}

impl Args {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let parking = Parking::new(database);
        let conditions = [("collection", self.collection), ("eventId", self.id)];
        let mut filter: Document =
            conditions.into_iter().filter_map(|(field, text)| Some((field.to_owned(), text?.into()))).collect();
        if let Some(name) = self.event_type {
            let qualified = config.collections.iter().map(|collection| format!("{}.{name}", collection.rules.entity));
            filter.insert("type", doc! { "$in": qualified.chain([name.clone()]).collect::<Vec<_>>() });
        }
        let counts = match self.action {
            Action::List => {
                return parking.list(filter, self.limit.into()).await.map(|parked| list(&parked, self.json));
            }
            Action::Retry => {
                let exchange = Destination::connect(Broker::new(config.rabbitmq()?), None).await?;
                let (sent, still_parked) = parking.retry(filter, config, exchange).await?;
                vec![("sent", sent as u64), ("parked", still_parked as u64)]
            }
            Action::Discard if filter.is_empty() && !self.all => {
                return Err(Error::stop(
                    "this would discard every parked event",
                    "Narrow it with --type, --collection or --id, or pass --all",
                ));
            }
            Action::Discard => vec![("discarded", parking.discard(filter).await?)],
        };
        if self.json {
            output::json(&counts.into_iter().collect::<std::collections::BTreeMap<_, _>>());
        } else {
            output::line(counts.iter().map(|(what, count)| format!("{count} {what}")).collect::<Vec<_>>().join(", "));
        }
        Ok(())
    }
}

fn list(parked: &[lastevent_publisher::parked::Parked], as_json: bool) {
    if as_json {
        output::json(&parked);
    } else if parked.is_empty() {
        output::line("Nothing is parked.");
    } else {
        let rows = parked
            .iter()
            .cloned()
            .map(|event| [event.id, event.event_type, event.subject, event.parked_on.to_string(), event.reason]);
        output::table(["ID", "TYPE", "SUBJECT", "PARKED ON", "REASON"], rows);
    }
}
