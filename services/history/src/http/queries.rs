//! Routes for searches, states and exports.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State as Shared;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt};
use lastevent::http::Problem;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::routes::{Route, Routes, parameters};
use super::{Answer, MAX_EXPORTS, Read, Server, busy, segment};
use crate::{Activity, Blame, Diff, Filter, Format, Page, Paging, Point, Record, Span, State};

#[derive(Deserialize, JsonSchema)]
struct Buckets {
    /// The most spans of time: from 1 to 500, and 60 by default
    buckets: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    /// jsonl (the default), csv or sealed
    format: Option<Format>,
}

pub(super) fn add(routes: &mut Routes) {
    let filtered = |more| [parameters::<Filter>(), more].concat();
    let without = |name: &str, all: Vec<serde_json::Value>| all.into_iter().filter(|one| one["name"] != name).collect();

    let paged = filtered(parameters::<Paging>());
    let route = routes.json::<Page>("/v1/{collection}/entries", "search", "The entries that match", paged.clone());
    routes.add(route, search);
    let route = routes.json::<Record>("/v1/{collection}/entries/{position}", "entry", "One entry", Vec::new());
    routes.add(route, entry);
    let query = without("entity", paged);
    let route = routes.json::<Page>("/v1/{collection}/entities/{id}/history", "history", "An entity's entries", query);
    routes.add(route, history);
    let query = parameters::<Point>();
    let route = routes.json::<State>("/v1/{collection}/entities/{id}/state", "state", "The state at a point", query);
    routes.add(route, state);
    let query = parameters::<Span>();
    let route = routes.json::<Diff>("/v1/{collection}/entities/{id}/diff", "diff", "The diff of two points", query);
    routes.add(route, diff);
    let query = without("effectiveAt", parameters::<Point>());
    let route = routes.json::<Blame>("/v1/{collection}/entities/{id}/blame", "blame", "Who changed each field", query);
    routes.add(route, blame);
    let query = filtered(parameters::<Buckets>());
    let route = routes.json::<Activity>("/v1/{collection}/activity", "activity", "Entries counted by time", query);
    routes.add(route, activity);
    let response = json!({ "description": "The entries that match, as a file", "content": { "application/jsonl": {}, "text/csv": {} } });
    routes.add(
        Route { path: "/v1/{collection}/export", name: "export", query: filtered(parameters::<File>()), response },
        export,
    );
}

async fn search(read: Read) -> Answer<Json<Page>> {
    Ok(Json(read.history().search(&read.query()?, &read.query()?).await?))
}

async fn entry(read: Read) -> Answer<Json<Record>> {
    let position = read.key.parse().map_err(|_| Problem::bad_request("a position is a whole number"))?;
    Ok(Json(read.history().entry(position).await?))
}

async fn history(read: Read) -> Answer<Json<Page>> {
    Ok(Json(read.history().history(&read.key, &read.query()?, &read.query()?).await?))
}

async fn state(read: Read) -> Answer<Json<State>> {
    Ok(Json(read.history().state(&read.key, read.query()?).await?))
}

async fn diff(read: Read) -> Answer<Json<Diff>> {
    let (from, to) = read.query::<Span>()?.points();
    Ok(Json(read.history().diff(&read.key, from, to).await?))
}

async fn blame(read: Read) -> Answer<Json<Blame>> {
    Ok(Json(read.history().blame(&read.key, read.query()?).await?))
}

async fn activity(read: Read) -> Answer<Json<Activity>> {
    Ok(Json(read.history().activity(&read.query()?, read.query::<Buckets>()?.buckets.unwrap_or(60)).await?))
}

async fn export(Shared(server): Shared<Arc<Server>>, read: Read) -> Answer<Response> {
    let format = read.query::<File>()?.format.unwrap_or_default();
    let too_many = |_| busy(format!("{MAX_EXPORTS} exports are running: try again when one has ended"));
    let permit = server.exports.clone().try_acquire_owned().map_err(too_many)?;
    let mut chunks = read.history().export(&read.query()?, format).await?;
    // An outage at the start still gets its status. A later one breaks the connection, so that no cut file looks whole.
    let first = chunks.try_next().await?;
    let chunks = futures_util::stream::iter(first.map(Ok)).chain(chunks).inspect_err(move |failure| {
        let _held_to_the_end = &permit;
        tracing::error!("an export failed: {failure}");
    });
    let (media_type, extension) = match format {
        Format::Jsonl => ("application/jsonl", "jsonl"),
        Format::Csv => ("text/csv; charset=utf-8", "csv"),
        Format::Sealed => ("application/jsonl", "sealed.jsonl"),
    };
    let name = format!("attachment; filename=\"{}.{extension}\"", segment(&read.history().collection.trail));
    let headers = [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, &name)];
    Ok((headers, Body::from_stream(chunks)).into_response())
}
