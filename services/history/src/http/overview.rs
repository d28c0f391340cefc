//! Routes about the trails as wholes: which there are, how their streams do, and whether they are intact.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use lastevent::http::{Caller, Right};
use lastevent::stream::Status;
use lastevent_auditor::{Checks, PublicKeys, Report};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::routes::{Route, Routes};
use super::{Answer, Read, Server, busy};

#[derive(Serialize, JsonSchema)]
struct Index {
    /// Null on a server without authentication.
    caller: Option<String>,
    collections: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Collection")]
struct Listed {
    name: String,
    entity: String,
    erasable: bool,
    /// The position of its trail's last entry.
    position: i64,
}

pub(super) fn add(routes: &mut Routes) {
    let route = routes.json::<Index>("/v1", "collections", "The collections that the caller may audit", Vec::new());
    routes.add(route, index);
    let report = |path, name, description| {
        let response = json!({ "description": description, "content": { "application/json": { "schema": { "type": "object" } } } });
        Route { path, name, query: Vec::new(), response }
    };
    routes.add(report("/v1/streams", "streams", "The streams, as `lastevent status --json` prints them"), streams);
    routes.add(report("/v1/{collection}/verification", "verify", "The report of `lastevent verify --json`"), verify);
}

async fn index(State(server): State<Arc<Server>>, caller: Caller) -> Answer<Json<Index>> {
    let mut collections = Vec::new();
    for collection in server.config.collections.iter().filter(|collection| caller.may(Right::Audit, &collection.name)) {
        let Some(audited) = server.trails.get(&collection.name) else { continue };
        collections.push(Listed {
            name: collection.name.clone(),
            entity: collection.rules.entity.clone(),
            erasable: collection.erasable,
            position: audited.history.trail.tip().await?.position,
        });
    }
    Ok(Json(Index { caller: caller.name().map(String::from), collections }))
}

async fn streams(State(server): State<Arc<Server>>, caller: Caller) -> Answer<Json<Status>> {
    let mut status = Status::read(&server.database).await?;
    let all = status.streams.len();
    status.streams.retain(|stream| caller.may(Right::Audit, &stream.collection));
    if status.streams.len() < all {
        // They name streams too.
        status.warnings.clear();
    }
    status.oplog_window_seconds.take_if(|_| status.streams.is_empty());
    Ok(Json(status))
}

async fn verify(State(server): State<Arc<Server>>, read: Read) -> Answer<Json<Report>> {
    let running = |_| busy("a verification is running: try again when it has ended");
    let _permit = server.verifications.try_acquire().map_err(running)?;
    let checks = Checks { keys: PublicKeys::configured(&server.config.proof)?, ..Checks::default() };
    Ok(Json(lastevent_auditor::verify(&server.database, &read.history().collection, &checks, |_| {}).await?))
}
