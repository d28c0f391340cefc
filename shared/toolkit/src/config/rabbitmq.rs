//! The `[rabbitmq]` section.

use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "amqp"), expect(dead_code, reason = "only connecting reads the credentials"))]
pub struct RabbitMq {
    pub(crate) uri: Option<SecretString>,
    pub(crate) uri_file: Option<PathBuf>,
    #[serde(default = "default_exchange")]
    pub exchange: String,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<SecretString>,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) cert_file: Option<PathBuf>,
    pub(crate) key_file: Option<PathBuf>,
}

/// What becomes of an event that no queue is bound for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unroutable {
    #[default]
    Park,
    /// Counted, then forgotten. Gaps and erasures are parked all the same.
    Drop,
}

fn default_exchange() -> String {
    "events".into()
}
