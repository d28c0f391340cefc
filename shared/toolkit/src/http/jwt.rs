//! Callers who bring a JWT from an identity provider.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::Problem;
use super::access::{is_loopback, unauthenticated};
use crate::config::{Jwt, read_file};
use crate::error::{Error, Result};

/// How long a key that the provider has withdrawn is still trusted.
const KEY_LIFETIME: Duration = Duration::from_secs(300);

/// However many tokens name unknown keys, the provider is asked at most this often.
const REFRESH_PAUSE: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// For clocks that disagree.
const LEEWAY_SECONDS: u64 = 30;

pub(super) struct Verifier {
    settings: Jwt,
    client: Option<reqwest::Client>,
    keys: RwLock<Arc<Keys>>,
    /// When the keys were last asked for. Held while they are fetched.
    asked_at: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Keys {
    by_id: Vec<(Option<String>, DecodingKey)>,
    fetched_at: Option<Instant>,
}

impl Keys {
    fn find(&self, id: &Option<String>) -> Option<DecodingKey> {
        let is_only_candidate = id.is_none() && self.by_id.len() == 1;
        self.by_id.iter().find(|(key_id, _)| is_only_candidate || key_id == id).map(|(_, key)| key.clone())
    }
}

impl Verifier {
    pub fn new(settings: &Jwt) -> Result<Self> {
        let client = match (&settings.jwks_url, &settings.jwks_file) {
            (Some(url), None) => Some(client_for(url, settings)?),
            (None, Some(path)) => parse_keys(&read_file("auth.jwt.jwks_file", path)?).map(|_| None)?,
            _ => return Err(Error::stop("[auth.jwt] needs one source of keys", "Set either jwks_url or jwks_file")),
        };
        Ok(Self { settings: settings.clone(), client, keys: RwLock::default(), asked_at: Default::default() })
    }

    /// The actor and the roles of a valid token.
    pub async fn verify(&self, token: &str) -> Result<(String, Vec<String>), Problem> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| unauthenticated("the token is not known and is no JWT"))?;
        let key = self.key(&header.kid).await?;
        // The key decides the kind of algorithm, never the token.
        let mut validation = Validation::new_for_family(key.family());
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
        let claims = jsonwebtoken::decode::<Value>(token, &key, &validation)
            .map_err(|error| unauthenticated(format!("the JWT is not valid: {error}")))?
            .claims;
        let claim = |name: &str| if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) };
        let actor = claim(&self.settings.actor_claim).and_then(Value::as_str).filter(|actor| !actor.is_empty());
        let actor =
            actor.ok_or_else(|| unauthenticated(format!("the JWT has no {} claim", self.settings.actor_claim)))?;
        let roles = match claim(&self.settings.roles_claim) {
            Some(Value::Array(roles)) => roles.iter().filter_map(Value::as_str).map(String::from).collect(),
            Some(Value::String(scopes)) => scopes.split_whitespace().map(String::from).collect(),
            _ => Vec::new(),
        };
        Ok((actor.into(), roles))
    }

    async fn key(&self, id: &Option<String>) -> Result<DecodingKey, Problem> {
        let keys = self.keys();
        match keys.find(id) {
            Some(key) if keys.fetched_at.is_some_and(|at| at.elapsed() < KEY_LIFETIME) => return Ok(key),
            // One request refreshes old keys, and the others go on with them.
            Some(_) => {
                if let Ok(mut asked_at) = self.asked_at.try_lock() {
                    self.refresh(&mut asked_at).await;
                }
            }
            None => self.refresh(&mut *self.asked_at.lock().await).await,
        }
        let keys = self.keys();
        keys.find(id).ok_or_else(|| match keys.fetched_at {
            Some(_) => unauthenticated("the JWT is signed with a key that the issuer does not list"),
            None => Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "unavailable",
                "the issuer's keys cannot be fetched: try again",
            ),
        })
    }

    /// On a failure the old keys stay, so that the provider's outage is not ours.
    async fn refresh(&self, asked_at: &mut Option<Instant>) {
        if asked_at.is_none_or(|at| at.elapsed() > REFRESH_PAUSE) {
            match self.fetch().await.and_then(|text| parse_keys(&text)) {
                Ok(keys) => *self.keys.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(keys),
                Err(error) => tracing::warn!("{error}"),
            }
            *asked_at = Some(Instant::now());
        }
    }

    async fn fetch(&self) -> Result<String> {
        match (self.client.as_ref().zip(self.settings.jwks_url.as_ref()), &self.settings.jwks_file) {
            (Some((client, url)), _) => {
                async { client.get(url).send().await?.error_for_status()?.text().await }.await.map_err(|error| {
                    Error::retry(format!("auth.jwt.jwks_url cannot be fetched: {:?}", error.without_url()))
                })
            }
            (None, path) => read_file("auth.jwt.jwks_file", &path.clone().unwrap_or_default()),
        }
    }

    fn keys(&self) -> Arc<Keys> {
        self.keys.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn client_for(url: &str, settings: &Jwt) -> Result<reqwest::Client> {
    let is_safe = |url: reqwest::Url| {
        url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
    };
    if !url.parse().is_ok_and(is_safe) {
        let cause = "auth.jwt.jwks_url is not an https address, so anyone on the way could supply keys";
        return Err(Error::stop(cause, "Use https, with ca_file for a private CA, or mount the keys as jwks_file"));
    }
    let unusable = |error: reqwest::Error| {
        Error::stop(format!("no TLS client for auth.jwt: {error}"), "Check that ca_file holds PEM certificates")
    };
    let mut builder = reqwest::Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(path) = &settings.ca_file {
        builder = builder.tls_certs_only(
            reqwest::Certificate::from_pem_bundle(read_file("auth.jwt.ca_file", path)?.as_bytes()).map_err(unusable)?,
        );
    }
    builder.build().map_err(unusable)
}

/// Takes the public signing keys, and passes over any others in the set.
fn parse_keys(text: &str) -> Result<Keys> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<Value>,
    }
    let listed = serde_json::from_str::<Set>(text.trim_start_matches('\u{feff}')).map_or_default(|set| set.keys);
    let by_id: Vec<_> = (listed.into_iter())
        .filter_map(|jwk| serde_json::from_value::<Jwk>(jwk).ok())
        .filter(|jwk| jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature))
        .filter_map(|jwk| Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?)))
        .filter(|(_, key)| key.family() != AlgorithmFamily::Hmac)
        .collect();
    if by_id.is_empty() {
        return Err(Error::stop(
            "the JWKS of [auth.jwt] lists no public signing key",
            r#"Point it at the issuer's { "keys": […] } document"#,
        ));
    }
    Ok(Keys { by_id, fetched_at: Some(Instant::now()) })
}
