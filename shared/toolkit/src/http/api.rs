//! A router and its OpenAPI document, from commands and queries.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commands::Route;
use super::{OpenApi, Problem, Queries, body};
use crate::store::{Command, CommandKind, Entity, Store};

/// Builds the routes of a service.
///
/// | Route | From |
/// |---|---|
/// | `POST /{collection}/{id}/{command}` | each [`command`](Self::command) |
/// | `POST /{collection}`, with a generated id | the first command that creates |
/// | `GET /{collection}/{id}`, `GET /{collection}` | [`queries`](Self::queries) |
/// | `GET /openapi.json` | all of them |
pub struct Api {
    router: Router,
    openapi: OpenApi,
    max_body_bytes: usize,
    creatable: Vec<&'static str>,
}

impl Api {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            router: Router::new(),
            openapi: OpenApi::new(title),
            max_body_bytes: body::DEFAULT_MAX_BYTES,
            creatable: Vec::new(),
        }
    }

    /// Changes the limit of 4 MiB for the commands added after this.
    pub fn max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    pub fn command<E: Entity, I>(mut self, store: &Store<E>, command: Command<E, I>) -> Self
    where
        I: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
    {
        let is_first_creator = command.kind() == CommandKind::Create && !self.creatable.contains(&E::COLLECTION);
        let route = Route { store: store.clone(), command, max_body_bytes: self.max_body_bytes };
        if is_first_creator {
            self.creatable.push(E::COLLECTION);
        }
        self.router = self.router.merge(route.into_router(&mut self.openapi, is_first_creator));
        self
    }

    pub fn queries<E: Entity, View>(mut self, queries: Queries<E, View>) -> Self
    where
        View: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
    {
        self.router = self.router.merge(queries.into_router(&mut self.openapi));
        self
    }

    /// The routes, to serve or to mount. Each request needs a [`Caller`](super::Caller).
    pub fn into_router(self) -> Router {
        let document = axum::Json(std::sync::Arc::new(self.openapi.finish()));
        let wrong_method = async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong-method", "commands are POST and queries are GET")
        };
        self.router
            .route("/openapi.json", get(async move || document.clone()))
            .method_not_allowed_fallback(wrong_method)
    }
}
