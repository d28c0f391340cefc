//! The `[auth]` section: who may call the HTTP servers.

use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

/// With nothing in it, servers listen on loopback only.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    #[serde(default, rename = "token")]
    pub tokens: Vec<Token>,
    pub jwt: Option<Jwt>,
    #[serde(default, rename = "role")]
    pub roles: Vec<Role>,
}

/// The identity provider whose tokens are accepted.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    pub issuer: String,
    pub audience: String,
    pub jwks_url: Option<String>,
    pub jwks_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// A claim's name, or a JSON Pointer to a nested one.
    #[serde(default = "subject_claim")]
    pub actor_claim: String,
    /// A list of role names, or a string of them separated by spaces, as `scope` is.
    #[serde(default = "roles_claim")]
    pub roles_claim: String,
}

fn subject_claim() -> String {
    "sub".into()
}

fn roles_claim() -> String {
    "roles".into()
}

/// The rights of every caller who has this role.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub name: String,
    pub rights: Rights,
}

/// A named API token. Its name is the actor of the commands that it sends.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub secret: Option<SecretString>,
    pub secret_file: Option<PathBuf>,
    #[serde(default)]
    pub rights: Rights,
    #[serde(default)]
    pub roles: Vec<String>,
}

/// The collections, or `*` for all, on which a caller has each right.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rights {
    pub command: Vec<String>,
    pub query: Vec<String>,
    pub audit: Vec<String>,
}
