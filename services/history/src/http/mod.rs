//! The history API: routes, their OpenAPI document, and the checks that every request passes.

mod cache;
mod feed;
mod overview;
mod queries;
mod routes;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, MatchedPath, Path, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lastevent::host::Host;
use lastevent::http::{ACCESS_LOG, Access, Caller, Problem, Right};
use lastevent::mongodb::Database;
use lastevent::{Config, Error, Trail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::history::{Failure, History};

const MAX_EXPORTS: usize = 8;

type Answer<T> = Result<T, Problem>;

/// What the routes share.
struct Server {
    config: Config,
    database: Database,
    trails: HashMap<String, Arc<Audited>>,
    closed_pages: cache::Cache,
    exports: Arc<Semaphore>,
    verifications: Semaphore,
    shutdown: Shared<BoxFuture<'static, ()>>,
}

struct Audited {
    history: History,
    tip: feed::SharedTip,
}

/// Serves the API and the console until the host is told to stop.
pub async fn serve(config: &Config, database: &Database, host: &Host, address: SocketAddr) -> lastevent::Result<()> {
    let Some(audited) = config.collections.iter().find(|collection| collection.audit) else {
        return Err(Error::stop("the config has no audited collection to serve", "Add a [[collection]]"));
    };
    let access = Access::new(&config.auth)?;
    let listener = access.bind(address).await?;
    // A wrong login must end a rollout, not fail each request.
    let trail = Trail::new(database, audited);
    let Some(_) = host.outlast_outages(|| trail.tip()).await? else { return Ok(()) };
    let api = access.protect(router(config, database, host.shutdown()));
    host.serve(listener, api.merge(crate::console::routes())).await
}

/// The API for the audited collections. Each request needs a [`Caller`]. Long polls end at `shutdown`.
pub fn router(config: &Config, database: &Database, shutdown: impl Future<Output = ()> + Send + 'static) -> Router {
    let trails = config.collections.iter().filter(|collection| collection.audit).map(|collection| {
        let audited = Audited { history: History::new(database, collection), tip: feed::SharedTip::default() };
        (collection.name.clone(), Arc::new(audited))
    });
    let server = Server {
        config: config.clone(),
        database: database.clone(),
        trails: trails.collect(),
        closed_pages: cache::Cache::default(),
        exports: Arc::new(Semaphore::new(MAX_EXPORTS)),
        verifications: Semaphore::new(1),
        shutdown: shutdown.boxed().shared(),
    };
    let mut routes = routes::Routes::new();
    overview::add(&mut routes);
    queries::add(&mut routes);
    feed::add(&mut routes);
    routes.finish().with_state(Arc::new(server))
}

/// A request to read one trail, which was allowed and logged.
struct Read {
    audited: Arc<Audited>,
    /// The path's entity id, position or page.
    key: String,
    uri: Uri,
}

impl Read {
    fn history(&self) -> &History {
        &self.audited.history
    }

    /// Those of the query's parameters that `T` has.
    fn query<T: DeserializeOwned>(&self) -> Answer<T> {
        Ok(Query::try_from_uri(&self.uri)?.0)
    }
}

impl FromRequestParts<Arc<Server>> for Read {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> Answer<Self> {
        #[derive(Deserialize)]
        struct Named {
            collection: String,
            #[serde(default, alias = "id", alias = "position", alias = "page")]
            key: String,
        }
        let caller = Caller::from_request_parts(parts, server).await?;
        let Path(Named { collection, key }) = Path::from_request_parts(parts, server).await?;
        caller.require(Right::Audit, &collection)?;
        let audited = server.trails.get(&collection).cloned();
        let audited = audited.ok_or_else(|| Problem::not_found("there is no such trail: /v1 lists them"))?;
        // The route's pattern, since an id or a filter can be personal data.
        let route = parts.extensions.get::<MatchedPath>().map(MatchedPath::as_str);
        tracing::info!(target: ACCESS_LOG, caller = caller.name(), collection, route, "read");
        Ok(Self { audited, key, uri: parts.uri.clone() })
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Invalid(detail) => Self::bad_request(detail),
            Failure::NotFound(detail) => Self::not_found(detail),
            Failure::Pruned(_) => Self::new(StatusCode::GONE, "pruned", failure),
            Failure::Diverged => Self::new(StatusCode::CONFLICT, "diverged", failure),
            Failure::Failed(error) => error.into(),
        }
    }
}

fn busy(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "busy", detail)
}

/// Text as one segment of a path.
pub(crate) fn segment(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
