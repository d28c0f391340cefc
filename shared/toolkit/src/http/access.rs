//! Who is calling, and what they may do.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::Problem;
use crate::config::{Auth, Rights, secret_from};
use crate::error::{Error, Result};

const MIN_TOKEN_BYTES: usize = 16;

/// What a caller may do with a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Command,
    Query,
    /// Read its trail.
    Audit,
}

/// The sender of a request. [`Access::protect`] supplies it; a service with authentication of its
/// own puts one into the request's extensions.
#[derive(Clone, Debug)]
pub struct Caller {
    name: Option<Arc<str>>,
    rights: Arc<Rights>,
}

impl Caller {
    pub fn new(name: impl Into<Arc<str>>, rights: Rights) -> Self {
        Self { name: Some(name.into()), rights: Arc::new(rights) }
    }

    /// The actor of its commands; `None` on a server without authentication.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn may(&self, right: Right, collection: &str) -> bool {
        let collections = match right {
            Right::Command => &self.rights.command,
            Right::Query => &self.rights.query,
            Right::Audit => &self.rights.audit,
        };
        collections.iter().any(|allowed| allowed == "*" || allowed == collection)
    }

    pub fn require(&self, right: Right, collection: &str) -> Result<(), Problem> {
        if self.may(right, collection) {
            return Ok(());
        }
        tracing::warn!(caller = self.name(), ?right, collection, "denied");
        let right = format!("{right:?}").to_lowercase();
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "forbidden",
            format!("this caller lacks the {right} right on {collection}"),
        ))
    }

    fn local() -> Self {
        let all = || vec!["*".to_owned()];
        Self { name: None, rights: Arc::new(Rights { command: all(), query: all(), audit: all() }) }
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let unprotected = || {
            Error::stop(
                "a request came with no Caller",
                "Wrap the router in Access::protect, or insert a Caller extension",
            )
        };
        Ok(parts.extensions.get().cloned().ok_or_else(unprotected)?)
    }
}

/// A server's way of knowing its callers.
#[derive(Clone, Default)]
pub struct Access {
    /// By the hash of their token, so that the time of a look-up says nothing about a token.
    callers: Arc<HashMap<[u8; 32], Caller>>,
}

impl Access {
    pub fn new(auth: &Auth) -> Result<Self> {
        let mut callers = HashMap::new();
        for token in &auth.tokens {
            let secret = secret_from("auth.token.secret", &token.secret, &token.secret_file)?.unwrap_or_default();
            let caller = Caller::new(token.name.as_str(), token.rights.clone());
            if secret.expose_secret().len() < MIN_TOKEN_BYTES
                || callers.insert(Sha256::digest(secret.expose_secret()).into(), caller).is_some()
            {
                let cause = format!(
                    "the token {} has no secret of its own of at least {MIN_TOKEN_BYTES} characters",
                    token.name
                );
                return Err(Error::stop(cause, "Make one with `openssl rand -hex 32`, and set secret or secret_file"));
            }
        }
        Ok(Self { callers: Arc::new(callers) })
    }

    /// Whether callers need a credential. If not, the server is for this machine only.
    pub fn is_authenticated(&self) -> bool {
        !self.callers.is_empty()
    }

    /// Listens on `address`, which must be loopback unless callers are authenticated.
    pub async fn bind(&self, address: SocketAddr) -> Result<TcpListener> {
        if !self.is_authenticated() && !address.ip().is_loopback() {
            let cause = format!("{address} is reachable from other machines, and no authentication is configured");
            return Err(Error::stop(cause, "Add an [auth] section, or listen on 127.0.0.1"));
        }
        bind(address).await
    }

    /// Gives each request of the router its [`Caller`], or refuses it.
    pub fn protect(&self, router: Router) -> Router {
        router.layer(middleware::from_fn_with_state(
            self.clone(),
            async |State(access): State<Self>, mut request: Request, next: Next| {
                let caller = access.identify(request.headers())?;
                request.extensions_mut().insert(caller);
                Ok::<Response, Problem>(next.run(request).await)
            },
        ))
    }

    fn identify(&self, headers: &HeaderMap) -> Result<Caller, Problem> {
        if !self.is_authenticated() {
            return from_this_machine(headers).map(|()| Caller::local());
        }
        let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let caller = token.and_then(|token| self.callers.get(&<[u8; 32]>::from(Sha256::digest(token))));
        caller.cloned().ok_or_else(|| {
            Problem::new(
                StatusCode::UNAUTHORIZED,
                "unauthenticated",
                "send a valid token as `Authorization: Bearer TOKEN`",
            )
        })
    }
}

pub(crate) async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| {
        Error::stop(format!("cannot listen on {address}: {error}"), "Choose a free address of this machine")
    })
}

/// A web page can reach loopback too: by a form or a script, or by pointing its own name at it.
fn from_this_machine(headers: &HeaderMap) -> Result<(), Problem> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or("localhost");
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    });
    if is_loopback && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host)) {
        return Ok(());
    }
    let detail = "without authentication this server answers only its own pages, under a loopback address";
    Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail))
}
