//! The `[proof]` section: the keys that sign and check, and where signed heads go.

use std::num::NonZeroU32;
use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

use super::secret_from;
use crate::error::Result;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    signing_key: Option<SecretString>,
    signing_key_file: Option<PathBuf>,
    /// Holds several keys once the signing key has been replaced.
    pub public_key_file: Option<PathBuf>,
    pub heads: Option<Heads>,
}

/// Where and how often the audit worker leaves a signed head of each trail.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heads {
    pub every_seconds: Option<NonZeroU32>,
    pub file: Option<PathBuf>,
    pub url: Option<SecretString>,
    token: Option<SecretString>,
    token_file: Option<PathBuf>,
}

impl Proof {
    /// The private key in PEM, if one is set.
    pub fn signing_key(&self) -> Result<Option<SecretString>> {
        secret_from("proof.signing_key", &self.signing_key, &self.signing_key_file)
    }
}

impl Heads {
    /// The bearer token for `url`, if one is set.
    pub fn token(&self) -> Result<Option<SecretString>> {
        secret_from("proof.heads.token", &self.token, &self.token_file)
    }
}
