//! The route of one command.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{OriginalUri, Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{ACCESS_LOG, Caller, OpenApi, Problem, Right, body};
use crate::projection::ConsistencyToken;
use crate::store::{Command, CommandKind, Entity, Expected, Outcome, Request, Store};

pub(super) struct Route<E: Entity, I> {
    pub store: Store<E>,
    pub command: Command<E, I>,
    pub max_body_bytes: usize,
}

/// Mounted under a prefix, a route may have more parameters than its own.
#[derive(serde::Deserialize)]
pub(super) struct Id {
    pub id: Option<String>,
}

impl<E: Entity, I: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Route<E, I> {
    pub fn into_router(self, openapi: &mut OpenApi, also_without_id: bool) -> Router {
        let mut router = Router::new();
        let paths = [
            Some(format!("/{}/{{id}}/{}", E::COLLECTION, self.command.name())),
            also_without_id.then(|| format!("/{}", E::COLLECTION)),
        ];
        for path in paths.into_iter().flatten() {
            self.describe(openapi, &path);
            router = router.route(&path, post(Self::handle));
        }
        router.with_state(Arc::new(self))
    }

    async fn handle(
        State(route): State<Arc<Self>>,
        caller: Caller,
        path: Result<Path<Id>, PathRejection>,
        OriginalUri(uri): OriginalUri,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Response, Problem> {
        caller.require(Right::Command, E::COLLECTION)?;
        let has_id = path.as_ref().is_ok_and(|path| path.id.is_some());
        let executing = async {
            let (id, input) = (path?.0.id, body::read(&headers, body, route.max_body_bytes).await?);
            let request = match id {
                Some(id) => Request::to(id, input),
                None => Request::with_new_id(input),
            };
            Ok(route.store.execute(&route.command, on_terms(request, &caller, &headers)?).await?)
        };
        let outcome = executing.await.inspect_err(|problem: &Problem| {
            let (collection, command, status) = (E::COLLECTION, route.command.name(), problem.status);
            tracing::info!(target: ACCESS_LOG, caller = caller.name(), collection, command, status, "command refused");
        })?;

        let kind = route.command.kind();
        let is_created = kind == CommandKind::Create && !outcome.events.is_empty();
        let location = is_created.then(|| [(header::LOCATION, location(uri.path(), has_id, &outcome.id))]);
        let etag = (kind != CommandKind::Delete).then(|| [(header::ETAG, outcome.etag())]);
        let replayed = outcome.replayed.then_some([("idempotent-replayed", "true")]);
        let status = if is_created { StatusCode::CREATED } else { StatusCode::OK };
        let token = [(ConsistencyToken::HEADER, ConsistencyToken::from(&outcome).to_string())];
        Ok((status, location, etag, replayed, token, axum::Json(outcome)).into_response())
    }

    fn describe(&self, openapi: &mut OpenApi, path: &str) {
        let has_id = path.contains("{id}");
        let mut parameters = vec![
            OpenApi::parameter("Idempotency-Key", "header", "For 24 hours, a repeat gets the first result"),
            OpenApi::parameter("Correlation-Id", "header", "Passed on in the event"),
        ];
        if has_id {
            parameters.push(OpenApi::parameter("id", "path", "The entity's id"));
            parameters.push(OpenApi::parameter(
                "If-Match",
                "header",
                "The ETag that the entity must have; otherwise 412",
            ));
        }
        let status = if self.command.kind() == CommandKind::Create { "201" } else { "200" };
        let operation = json!({
            "operationId": format!("{}-{}{}", E::COLLECTION, self.command.name(), if has_id { "" } else { "-new" }),
            "tags": [E::COLLECTION],
            "parameters": parameters,
            "requestBody": openapi.json::<I>("The command's input"),
            "responses": { status: openapi.json::<Outcome>("The command was accepted and is durable") },
        });
        openapi.operation("post", path, operation);
    }
}

/// Adds the caller, and the terms in the headers.
fn on_terms<I>(mut request: Request<I>, caller: &Caller, headers: &HeaderMap) -> Result<Request<I>, Problem> {
    let text = |name: &str| {
        let value = headers.get(name).map(|value| value.to_str()).transpose();
        value.map_err(|_| Problem::bad_request(format!("the {name} header must be ASCII")))
    };
    if let Some(name) = caller.name() {
        request = request.actor(name).roles(caller.roles().clone());
    }
    if let Some(key) = text("idempotency-key")? {
        // The IETF draft quotes the key, and most clients do not.
        request = request.idempotency_key(key.trim_matches('"'));
    }
    if let Some(id) = text("correlation-id")? {
        request = request.correlation_id(id);
    }
    if let Some(traceparent) = text("traceparent")?.filter(|traceparent| is_traceparent(traceparent)) {
        request = request.traceparent(traceparent);
    }
    Ok(match text("if-match")? {
        Some(etags) => request.expecting(expected(etags)),
        None => request,
    })
}

/// Also takes a bare version, and an ETag whose quotes a shell has eaten.
fn expected(if_match: &str) -> Expected {
    match (if_match, if_match.trim_matches('"').parse()) {
        ("*", _) => Expected::Existing,
        (_, Ok(version)) => Expected::Version(version),
        _ => Expected::Etag(if_match.split(',').map(|etag| format!("\"{}\"", etag.trim().trim_matches('"'))).collect()),
    }
}

/// W3C Trace Context says to ignore a malformed header.
fn is_traceparent(text: &str) -> bool {
    text.split('-').map(str::len).eq([2, 32, 16, 2])
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
}

fn location(path: &str, has_id: bool, id: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    match path.rsplit_once('/').filter(|_| has_id) {
        Some((entity, _command)) => entity.into(),
        None => format!("{path}/{}", utf8_percent_encode(id, RESERVED)),
    }
}
