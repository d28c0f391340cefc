//! Routes that read entities: by id, and as a filtered list in pages.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bson::{Bson, Document, RawDocumentBuf, doc};
use lastevent_core::Json;
use lastevent_core::raw::Value;
use mongodb::Database;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::commands::Id;
use super::{Caller, OpenApi, Problem, Right};
use crate::error::Result;
use crate::mongo::watched;
use crate::projection::{ConsistencyToken, ReadModel};
use crate::store::{Entity, Versioned};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// How long a query waits for a read model, unless it says `Prefer: wait=SECONDS`.
const DEFAULT_WAIT_SECONDS: u64 = 5;
const MAX_WAIT_SECONDS: u64 = 60;

/// The queries on entities of type `E`. Callers see the fields of `View` and no others.
pub struct Queries<E, View> {
    database: Database,
    collection: String,
    filters: Vec<Filter>,
    visible: fn(&Caller) -> Document,
    types: PhantomData<fn() -> (E, View)>,
}

struct Filter {
    parameter: &'static str,
    field: &'static str,
    parse: fn(&str) -> Option<Bson>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
struct Page<T> {
    items: Vec<Versioned<T>>,
    /// Pass it as `after` for the next page; null on the last one.
    next: Option<String>,
}

impl<E: Entity, View: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static> Queries<E, View> {
    /// Queries on the entities' own collection. They need only the right to read it.
    pub fn new(database: &Database) -> Self {
        Self {
            database: database.clone(),
            collection: E::COLLECTION.into(),
            filters: Vec::new(),
            visible: |_| doc! {},
            types: PhantomData,
        }
    }

    /// Answers from a [projection](crate::projection) whose documents have the entities' ids.
    ///
    /// A query that carries a command's `Consistency-Token` header waits until it shows that command.
    pub fn reading(self, read_model: impl Into<String>) -> Self {
        Self { collection: read_model.into(), ..self }
    }

    /// Shows each caller only the entities that match its MongoDB filter; others are not found.
    pub fn visible(self, visible: fn(&Caller) -> Document) -> Self {
        Self { visible, ..self }
    }

    /// Lets lists take `?parameter=text`, which must equal the dotted `field`.
    pub fn filter(self, parameter: &'static str, field: &'static str) -> Self {
        self.filter_with(parameter, field, |text| Some(text.into()))
    }

    /// A [`filter`](Self::filter) whose text is first converted, or refused with `None`.
    pub fn filter_with(
        mut self,
        parameter: &'static str,
        field: &'static str,
        parse: fn(&str) -> Option<Bson>,
    ) -> Self {
        self.filters.push(Filter { parameter, field, parse });
        self
    }

    /// The indexes that serve the filters, as for [`ensure_indexes`](crate::mongo::ensure_indexes).
    pub fn indexes(&self) -> Vec<Document> {
        self.filters
            .iter()
            .map(|filter| doc! { "name": format!("by_{}", filter.parameter), "key": { filter.field: 1, "_id": 1 } })
            .collect()
    }

    pub(super) fn into_router(self, openapi: &mut OpenApi) -> Router {
        let (list, one) = (format!("/{}", E::COLLECTION), format!("/{}/{{id}}", E::COLLECTION));
        let mut parameters = vec![
            OpenApi::parameter("limit", "query", &format!("From 1 to {MAX_LIMIT}; {DEFAULT_LIMIT} by default")),
            OpenApi::parameter("after", "query", "The `next` of the page before"),
        ];
        parameters.extend(
            self.filters
                .iter()
                .map(|filter| OpenApi::parameter(filter.parameter, "query", &format!("Equal to {}", filter.field))),
        );
        let mut describe = |path: &str, verb, mut parameters: Vec<_>, response| {
            parameters.extend([
                OpenApi::parameter("Consistency-Token", "header", "From a command's response: wait until it shows"),
                OpenApi::parameter(
                    "Prefer",
                    "header",
                    &format!("wait=SECONDS, from 1 to {MAX_WAIT_SECONDS}; then 503"),
                ),
            ]);
            let id = format!("{}-{verb}", E::COLLECTION);
            let response = if verb == "list" {
                openapi.json::<Page<View>>(response)
            } else {
                openapi.json::<Versioned<View>>(response)
            };
            openapi.operation("get", path, json!({ "operationId": id, "tags": [E::COLLECTION], "parameters": parameters, "responses": { "200": response } }));
        };
        describe(&list, "list", parameters, "A page, in order of id");
        describe(&one, "get", vec![OpenApi::parameter("id", "path", "The entity's id")], "The entity, with its ETag");
        Router::new().route(&list, get(Self::list)).route(&one, get(Self::get)).with_state(Arc::new(self))
    }

    async fn get(
        State(queries): State<Arc<Self>>,
        caller: Caller,
        path: Result<Path<Id>, PathRejection>,
        headers: HeaderMap,
    ) -> Result<Response, Problem> {
        caller.require(Right::Query, E::COLLECTION)?;
        let id = path?.0.id.unwrap_or_default();
        let collection = queries.collection_for(&headers).await?;
        let found =
            Versioned::<View>::find(&queries.database, &collection, E::parse_id(&id), (queries.visible)(&caller))
                .await?;
        let found = found.ok_or_else(|| Problem::not_found("there is no entity with this id"))?;
        let caching = [(header::ETAG, found.etag.clone()), (header::CACHE_CONTROL, "private, no-cache".into())];
        // A write that skips the service changes the state but not the ETag, so there is no 304.
        Ok((caching, axum::Json(found)).into_response())
    }

    async fn list(
        State(queries): State<Arc<Self>>,
        caller: Caller,
        query: Result<Query<Vec<(String, String)>>, QueryRejection>,
        headers: HeaderMap,
    ) -> Result<Response, Problem> {
        caller.require(Right::Query, E::COLLECTION)?;
        let (filter, limit) = queries.parse(&caller, &query?.0)?;
        let stored = queries.database.collection::<RawDocumentBuf>(&queries.collection_for(&headers).await?);
        let mut cursor =
            watched(stored.find(filter).sort(doc! { "_id": 1 }).limit(limit as i64 + 1).batch_size(limit as u32 + 1))
                .await?;
        let (mut items, mut bytes, mut next) = (Vec::<Versioned<View>>::new(), 0, None);
        while watched(cursor.advance()).await? {
            if items.len() == limit || bytes > MAX_PAGE_BYTES {
                next = items.last().map(|last| last.id.clone());
                break;
            }
            bytes += cursor.current().as_bytes().len();
            items.push(Versioned::read(cursor.current()).map_err(|error| {
                // Not for the log, but without it the caller could not page past this document.
                let id = Json::default().text(Value::from(cursor.current()).get("_id").unwrap_or(Value::NULL));
                Problem::from(error)
                    .with_detail(format!("the entity {id} cannot be read; the service's log has the cause"))
            })?);
        }
        Ok(([(header::CACHE_CONTROL, "private, no-cache")], axum::Json(Page { items, next })).into_response())
    }

    /// The collection to read, once it shows the command that the request names, if any.
    async fn collection_for(&self, headers: &HeaderMap) -> Result<String, Problem> {
        let Some(token) = headers.get(ConsistencyToken::HEADER) else { return Ok(self.collection.clone()) };
        let token: ConsistencyToken = token.to_str().unwrap_or_default().parse().map_err(Problem::bad_request)?;
        if self.collection == E::COLLECTION {
            return Ok(self.collection.clone());
        }
        let preferences = headers.get_all("prefer").iter().flat_map(|value| value.to_str().unwrap_or("").split(','));
        let preferred = preferences.filter_map(|wish| wish.trim().strip_prefix("wait=")?.parse().ok()).next();
        let seconds = preferred.unwrap_or(DEFAULT_WAIT_SECONDS).clamp(1, MAX_WAIT_SECONDS);
        let model = ReadModel::new(&self.database, &self.collection);
        let seen = model.wait_for::<E, Document>(token, Duration::from_secs(seconds)).await?;
        seen.map(|collection| collection.name().to_owned()).ok_or_else(|| {
            let detail = format!("the read model has not seen the command after {seconds} s: ask again");
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "read-model-behind", detail)
        })
    }

    fn parse(&self, caller: &Caller, parameters: &[(String, String)]) -> Result<(Document, usize), Problem> {
        let (mut conditions, mut limit) = (vec![(self.visible)(caller)], DEFAULT_LIMIT);
        for (name, text) in parameters {
            let invalid = || Problem::bad_request(format!("{name} has a value that it cannot take: see /openapi.json"));
            match (name.as_str(), self.filters.iter().find(|filter| filter.parameter == name)) {
                ("limit", _) => {
                    limit = text.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit)).ok_or_else(invalid)?
                }
                ("after", _) => conditions.push(doc! { "_id": { "$gt": E::parse_id(text).ok_or_else(invalid)? } }),
                (_, Some(filter)) => {
                    conditions.push(doc! { filter.field: { "$eq": (filter.parse)(text).ok_or_else(invalid)? } })
                }
                (_, None) => {
                    let known: Vec<_> =
                        self.filters.iter().map(|filter| filter.parameter).chain(["limit", "after"]).collect();
                    return Err(Problem::bad_request(format!(
                        "there is no parameter {name}: use {}",
                        known.join(", ")
                    )));
                }
            }
        }
        Ok((doc! { "$and": conditions }, limit))
    }
}
