//! `lastevent status`.

pub mod stamps;

use std::process::ExitCode;

use indicatif::HumanBytes;
use lastevent::bson::rawdoc;
use lastevent::core::raw::Value;
use lastevent::mongodb::Database;
use lastevent::stream::{Status, StreamStatus};
use lastevent::{Result, mongo};
use lastevent_publisher::parked::{Parking, Unsubscribed};
use serde::Serialize;

use crate::worker::Worker;
use crate::{Context, output};
use stamps::Stamps;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    status: Status,
    /// Of the whole deployment, before compression.
    pre_image_bytes: Option<i64>,
    parked: i64,
    unsubscribed: Vec<Unsubscribed>,
    stamps: Vec<Stamps>,
    /// Everything that needs attention, each with its remedy.
    findings: Vec<String>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<ExitCode> {
        let report = Report::read(context).await?;
        if self.json {
            output::json(&report);
        } else {
            report.print();
        }
        Ok(u8::from(!report.findings.is_empty()).into())
    }
}

impl Report {
    async fn read(Context { config, database }: &Context) -> Result<Self> {
        let status = Status::read(database).await?;
        let unsubscribed = Parking::new(database).unsubscribed().await?;
        let parked = unsubscribed.iter().map(|kind| kind.parked).sum();
        let mut stamps = Vec::new();
        for collection in &config.collections {
            stamps.push(Stamps::sample(database, collection).await?);
        }

        let mut findings: Vec<_> = status.streams.iter().filter_map(trouble).collect();
        for collection in &config.collections {
            for worker in Worker::ALL.into_iter().filter(|worker| worker.follows(config, collection)) {
                let (worker, name) = (worker.name(), &collection.name);
                if !status.streams.iter().any(|stream| stream.worker == worker && stream.collection == *name) {
                    findings.push(format!("{worker}/{name} has no starting position. Run `lastevent setup`."));
                }
            }
        }
        findings.extend(status.warnings.iter().cloned());
        if parked > 0 {
            findings.push(format!("Parked events: {parked}. `lastevent parked` lists them with their reasons."));
        }
        findings.extend(stamps.iter().filter_map(|stamps| Some(stamps.check().err()?.to_string())));
        Ok(Self { status, pre_image_bytes: pre_image_bytes(database).await, parked, unsubscribed, stamps, findings })
    }

    fn print(&self) {
        let time = |seconds: Option<i64>| seconds.map_or("-".into(), output::duration);
        let streams = self.status.streams.iter().map(|stream| {
            let owner = stream.owner.clone().unwrap_or_else(|| "-".into());
            [stream.stream.clone(), state(stream), owner, time(stream.lag_seconds), time(stream.headroom_seconds)]
        });
        output::table(["STREAM", "STATE", "OWNER", "LAG", "HEADROOM"], streams);
        output::line(format!(
            "\nOplog window: {}. Pre-images: {}. Parked: {}.",
            self.status.oplog_window_seconds.map_or("unknown".into(), output::duration),
            self.pre_image_bytes.map_or("unknown".into(), |bytes| HumanBytes(bytes as u64).to_string()),
            self.parked
        ));
        if !self.unsubscribed.is_empty() {
            let types = self.unsubscribed.iter().cloned();
            output::line("");
            output::table(
                ["UNDELIVERED TYPE", "COLLECTION", "PARKED", "DROPPED"],
                types.map(|kind| [kind.event_type, kind.collection, kind.parked.to_string(), kind.dropped.to_string()]),
            );
        }
        self.findings.iter().for_each(|finding| output::line(format!("\n! {}", output::printable(finding))));
    }
}

fn state(stream: &StreamStatus) -> String {
    match stream.baseline {
        _ if stream.stopped.is_some() => "stopped".into(),
        _ if stream.owner.is_none() => "unowned".into(),
        _ if stream.problem.is_some() => "stalled".into(),
        Some(baseline) => format!("baseline {}/{}", baseline.done, baseline.total),
        None => "running".into(),
    }
}

fn trouble(stream: &StreamStatus) -> Option<String> {
    let StreamStatus { stream: name, worker, collection, .. } = stream;
    match &stream.problem {
        Some(problem) => Some(format!("{name} is {}: {problem}", state(stream))),
        None => stream.owner.is_none().then(|| {
            format!(
                "{name} has no owner. Start its worker, or retire it with `lastevent forget {worker} {collection}`."
            )
        }),
    }
}

/// `None` without the right to ask, and through `mongos`, which sees only the config server's.
async fn pre_image_bytes(database: &Database) -> Option<i64> {
    let config = database.client().database("config");
    let stats = mongo::run(&config, rawdoc! { "collStats": "system.preimages" }).await.ok()?;
    let stats = Value::from(&stats);
    stats.get("size").filter(|_| stats.get("sharded").is_none())?.as_integer()
}
