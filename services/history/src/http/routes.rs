//! Adds each route to the router and to the OpenAPI document at once, so that the two cannot differ.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request};
use axum::handler::Handler;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use lastevent::http::{OpenApi, Problem};
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::{Answer, Server};

pub(super) struct Routes {
    router: Router<Arc<Server>>,
    pub openapi: OpenApi,
}

/// A route's description.
pub(super) struct Route {
    pub path: &'static str,
    pub name: &'static str,
    pub query: Vec<Value>,
    pub response: Value,
}

/// The query parameters for the fields of `T`.
pub(super) fn parameters<T: JsonSchema>() -> Vec<Value> {
    let schema = schemars::schema_for!(T).to_value();
    let fields = schema["properties"].as_object().into_iter().flatten();
    fields.map(|(name, field)| json!({ "name": name, "in": "query", "description": field["description"], "schema": field })).collect()
}

impl Routes {
    pub fn new() -> Self {
        Self { router: Router::new(), openapi: OpenApi::new("lastevent history") }
    }

    /// Describes a route that answers with a `T` as JSON.
    pub fn json<T: JsonSchema>(
        &mut self,
        path: &'static str,
        name: &'static str,
        answer: &str,
        query: Vec<Value>,
    ) -> Route {
        Route { path, name, query, response: self.openapi.json::<T>(answer) }
    }

    pub fn add<T: 'static>(&mut self, route: Route, handler: impl Handler<T, Arc<Server>>) {
        let Route { path, name, query, response } = route;
        let known: Arc<[String]> =
            query.iter().filter_map(|parameter| Some(parameter["name"].as_str()?.into())).collect();
        let in_path = path.split('/').filter_map(|part| part.strip_circumfix('{', '}'));
        let parameters: Vec<_> =
            in_path.map(|name| OpenApi::parameter(name, "path", meaning(name))).chain(query).collect();
        let operation = json!({ "operationId": name, "summary": response["description"], "parameters": parameters, "responses": { "200": response } });
        self.openapi.operation("get", path, operation);
        let guard = middleware::from_fn(move |request, next| guard(known.clone(), request, next));
        self.router = std::mem::take(&mut self.router).route(path, get(handler).route_layer(guard));
    }

    pub fn finish(self) -> Router<Arc<Server>> {
        let document = axum::Json(Arc::new(self.openapi.finish()));
        let wrong_method =
            async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "wrong-method", "this server only reads: use GET");
        self.router
            .route("/openapi.json", get(async move || document.clone()))
            .method_not_allowed_fallback(wrong_method)
    }
}

fn meaning(name: &str) -> &'static str {
    match name {
        "collection" => "The collection's name",
        "id" => "The entity's id as it reads in JSON, or exactly as Extended JSON",
        "position" => "The entry's position",
        _ => "A closed page's last position and hash, as the head lists them",
    }
}

/// Refuses a mistyped parameter, which would silently widen the answer, and keeps answers out of caches.
async fn guard(known: Arc<[String]>, request: Request, next: Next) -> Answer<Response> {
    let Query(given) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())?;
    if let Some((name, _)) = given.iter().find(|(name, _)| !known.contains(name)) {
        let choices = if known.is_empty() { "none".into() } else { known.join(", ") };
        return Err(Problem::bad_request(format!("there is no parameter {name}: this route takes {choices}")));
    }
    let mut response = next.run(request).await;
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("private, no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
