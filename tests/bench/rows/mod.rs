//! The rows of the table. To add one, write a function from a [`Plan`] to [`Results`] and list it here.

mod audit;
mod commands;
mod consumer;
mod diff;
mod history;
mod latency;
mod projection;
mod publisher;
mod replay;
mod verify;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use crate::plan::Plan;
use crate::report::Results;

type Run = fn(&Plan) -> LocalBoxFuture<Result<Results>>;

pub struct Row {
    pub name: &'static str,
    /// Whether it runs when no row is named.
    pub main: bool,
    pub run: Run,
}

pub const ROWS: &[Row] = &[
    main("publisher", |plan| Box::pin(publisher::standard(plan))),
    main("latency", |plan| Box::pin(latency::run(plan))),
    main("audit", |plan| Box::pin(audit::run(plan))),
    main("baseline", |plan| Box::pin(audit::baseline(plan, 200_000))),
    main("consumer", |plan| Box::pin(consumer::run(plan, consumer::STANDARD))),
    main("export", |plan| Box::pin(history::export(plan, 200_000))),
    main("history", |plan| Box::pin(history::questions(plan))),
    main("feed", |plan| Box::pin(history::feed(plan))),
    main("projection", |plan| Box::pin(projection::run(plan, projection::STANDARD))),
    main("replay", |plan| Box::pin(replay::run(plan, replay::STANDARD))),
    main("verify", |plan| Box::pin(verify::run(plan, 200_000))),
    main("commands", |plan| Box::pin(commands::run(plan, commands::LIBRARY))),
    main("commands-http", |plan| Box::pin(commands::run(plan, commands::HTTP))),
    main("commands-alone", |plan| Box::pin(commands::run(plan, commands::ALONE))),
    main("commands-hot", |plan| Box::pin(commands::run(plan, commands::HOT))),
    main("commands-contended", |plan| Box::pin(commands::run(plan, commands::CONTENDED))),
    main("diff", |plan| Box::pin(diff::run(plan))),
    variant("baseline-long", |plan| Box::pin(audit::baseline(plan, 2_000_000))),
    variant("verify-long", |plan| Box::pin(verify::run(plan, 2_000_000))),
    variant("projection-long", |plan| Box::pin(projection::run(plan, projection::LONG))),
    variant("replay-long", |plan| Box::pin(replay::run(plan, replay::LONG))),
    variant("consumer-long", |plan| Box::pin(consumer::run(plan, consumer::LONG))),
    variant("export-long", |plan| Box::pin(history::export(plan, 2_000_000))),
    variant("publisher-small", |plan| Box::pin(publisher::run(plan, publisher::SMALL))),
    variant("publisher-large", |plan| Box::pin(publisher::run(plan, publisher::LARGE))),
    variant("publisher-inserts", |plan| Box::pin(publisher::run(plan, publisher::INSERTS))),
    variant("publisher-hot", |plan| Box::pin(publisher::run(plan, publisher::HOT))),
    variant("publisher-collections", |plan| Box::pin(publisher::run(plan, publisher::COLLECTIONS))),
    variant("publisher-long", |plan| Box::pin(publisher::run(plan, publisher::LONG))),
];

const fn main(name: &'static str, run: Run) -> Row {
    Row { name, main: true, run }
}

const fn variant(name: &'static str, run: Run) -> Row {
    Row { name, main: false, run }
}
