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

use super::jwt::Verifier;
use super::{ACCESS_LOG, Problem};
use crate::config::{Auth, Rights, Role, secret_from};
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
    roles: Arc<[String]>,
}

impl Caller {
    pub fn new(name: impl Into<Arc<str>>, rights: Rights) -> Self {
        Self { name: Some(name.into()), rights: Arc::new(rights), roles: Arc::default() }
    }

    /// Gives it roles for a service's own rules to look at. They add no rights.
    pub fn with_roles(self, roles: Vec<String>) -> Self {
        Self { roles: roles.into(), ..self }
    }

    pub fn roles(&self) -> &Arc<[String]> {
        &self.roles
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
        tracing::warn!(target: ACCESS_LOG, caller = self.name(), ?right, collection, "denied");
        let right = format!("{right:?}").to_lowercase();
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "forbidden",
            format!("this caller lacks the {right} right on {collection}"),
        ))
    }

    fn local() -> Self {
        let all = || vec!["*".to_owned()];
        Self { name: None, ..Self::new("", Rights { command: all(), query: all(), audit: all() }) }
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
    jwt: Option<Arc<Verifier>>,
    roles: Arc<[Role]>,
}

impl Access {
    pub fn new(auth: &Auth) -> Result<Self> {
        let mut callers = HashMap::new();
        for token in &auth.tokens {
            let secret = secret_from("auth.token.secret", &token.secret, &token.secret_file)?.unwrap_or_default();
            let caller = caller_with_roles(&token.name, token.rights.clone(), token.roles.clone(), &auth.roles);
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
        let jwt = auth.jwt.as_ref().map(Verifier::new).transpose()?.map(Arc::new);
        Ok(Self { callers: Arc::new(callers), jwt, roles: auth.roles.clone().into() })
    }

    /// Whether callers need a credential. If not, the server is for this machine only.
    pub fn is_authenticated(&self) -> bool {
        !self.callers.is_empty() || self.jwt.is_some()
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
                let caller = access.identify(request.headers()).await.inspect_err(|problem| {
                    let cause = problem.detail();
                    tracing::warn!(target: ACCESS_LOG, method = %request.method(), cause, "request refused");
                })?;
                request.extensions_mut().insert(caller);
                Ok::<Response, Problem>(next.run(request).await)
            },
        ))
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, Problem> {
        if !self.is_authenticated() {
            return from_this_machine(headers).map(|()| Caller::local());
        }
        let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let token = token.ok_or_else(|| unauthenticated("send a token as `Authorization: Bearer TOKEN`"))?;
        match (self.callers.get(&<[u8; 32]>::from(Sha256::digest(token))), &self.jwt) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(jwt)) => {
                let (actor, roles) = jwt.verify(token).await?;
                Ok(caller_with_roles(&actor, Rights::default(), roles, &self.roles))
            }
            (None, None) => Err(unauthenticated("the token is not known")),
        }
    }
}

fn caller_with_roles(name: &str, mut rights: Rights, roles: Vec<String>, defined: &[Role]) -> Caller {
    for role in defined.iter().filter(|role| roles.contains(&role.name)) {
        rights.command.extend_from_slice(&role.rights.command);
        rights.query.extend_from_slice(&role.rights.query);
        rights.audit.extend_from_slice(&role.rights.audit);
    }
    Caller::new(name, rights).with_roles(roles)
}

pub(super) fn unauthenticated(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail)
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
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
    let is_local = host.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()));
    if is_local && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host)) {
        return Ok(());
    }
    let detail = "without authentication this server answers only its own pages, under a loopback address";
    Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail))
}
