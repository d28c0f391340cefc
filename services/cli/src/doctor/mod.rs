//! `lastevent doctor`: every precondition, with its fix.

mod collection;
mod privileges;
mod server;

use std::process::ExitCode;

use lastevent::mongodb::Database;
use lastevent::{Config, Result};
use lastevent_publisher::Broker;
use serde::Serialize;

use crate::output;
use crate::worker::Worker;

#[derive(clap::Args)]
pub struct Args {
    /// Check only what this worker needs, as when each has a login of its own
    #[arg(long)]
    worker: Option<Worker>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What a check found, unless it failed.
enum Passed {
    Ok(String),
    /// The server would not say, which is no finding.
    Unknown(&'static str),
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    subject: String,
    /// `ok`, `unknown` or `failed`.
    result: &'static str,
    detail: String,
    fix: Option<String>,
}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
}

impl Args {
    pub async fn run(self, config: &Config) -> ExitCode {
        let workers = self.worker.as_ref().map_or(&Worker::ALL[..], std::slice::from_ref);
        let mut report = Report::default();
        let connected = async {
            let database = config.mongodb.connect().await?;
            Ok((server::kind_and_version(&database).await?, database))
        };
        match connected.await {
            Ok((server, database)) => {
                report.add("server", &config.mongodb.database, Ok(server));
                report.check_database(config, &database, workers).await;
            }
            Err(error) => report.add("server", &config.mongodb.database, Err(error)),
        }
        if let Some(rabbitmq) = config.rabbitmq.as_ref().filter(|_| workers.contains(&Worker::Publish)) {
            let checked = Broker::new(rabbitmq).check_exchange().await;
            let passed = Passed::Ok("reachable, and the exchange exists".into());
            report.add("broker", &rabbitmq.exchange, checked.map(|()| passed));
        }
        if self.json {
            output::json(&report);
        } else {
            report.print();
        }
        u8::from(report.checks.iter().any(|check| check.fix.is_some())).into()
    }
}

impl Report {
    async fn check_database(&mut self, config: &Config, database: &Database, workers: &[Worker]) {
        for worker in workers {
            self.add(
                "privileges",
                worker.name(),
                privileges::check(config, database, *worker, workers.len() == 1).await,
            );
        }
        self.add("oplog", "", server::oplog(database).await);
        self.add("image expiry", "", server::image_expiry(database).await);
        self.add("retired streams", "", server::retired_streams(config, database, workers).await);
        for entities in &config.collections {
            let name = &entities.name;
            let followers: Vec<_> = workers.iter().filter(|worker| worker.follows(config, entities)).collect();
            if !followers.is_empty() {
                self.add("images", name, collection::images(database, entities).await);
                self.add("stamps", name, collection::stamps(database, entities).await);
            }
            for worker in followers {
                let stream = format!("{}/{name}", worker.name());
                self.add("checkpoint", &stream, collection::checkpoints(database, entities, *worker).await);
                match worker {
                    Worker::Publish => {
                        let chosen = entities.publish_fields().map(|_| Passed::Ok("set".into()));
                        self.add("publish_fields", name, chosen);
                    }
                    Worker::Audit => self.add("trail", &entities.trail, collection::trail(database, entities).await),
                }
            }
        }
    }

    fn add(&mut self, check: &'static str, subject: &str, outcome: Result<Passed>) {
        let (result, detail, fix) = match outcome {
            Ok(Passed::Ok(detail)) => ("ok", detail, None),
            Ok(Passed::Unknown(why)) => ("unknown", why.into(), None),
            Err(error) => ("failed", error.cause, Some(error.remedy)),
        };
        self.checks.push(Check { check, subject: subject.into(), result, detail, fix });
    }

    fn print(&self) {
        let rows = self.checks.iter().flat_map(|Check { check, subject, result, detail, fix }| {
            let row = [result.to_string(), check.to_string(), subject.clone(), detail.clone()];
            let fix = fix.as_ref().map(|fix| [String::new(), String::new(), String::new(), format!("Fix: {fix}.")]);
            [row].into_iter().chain(fix)
        });
        output::table(["RESULT", "CHECK", "SUBJECT", "DETAIL"], rows);
    }
}
