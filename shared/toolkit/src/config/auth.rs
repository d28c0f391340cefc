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
}

/// A named API token. Its name is the actor of the commands that it sends.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub secret: Option<SecretString>,
    pub secret_file: Option<PathBuf>,
    pub rights: Rights,
}

/// The collections, or `*` for all, on which a caller has each right.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rights {
    pub command: Vec<String>,
    pub query: Vec<String>,
    pub audit: Vec<String>,
}
