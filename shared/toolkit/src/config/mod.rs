//! The configuration file, `lastevent.toml`. `docs/configuration.md` describes every key.

mod auth;
mod collection;
mod mongodb;
mod proof;
mod rabbitmq;

use std::path::Path;
use std::sync::Arc;

use secrecy::SecretString;
use serde::Deserialize;

pub use self::auth::{Auth, Jwt, Rights, Role, Token};
pub use self::collection::Collection;
pub(crate) use self::collection::check_partitions;
pub use self::mongodb::MongoDb;
pub use self::proof::{Heads, Proof};
pub use self::rabbitmq::{RabbitMq, Unroutable};
use crate::error::{Error, Result};

/// A checked configuration.
#[derive(Clone, Debug)]
pub struct Config {
    pub mongodb: MongoDb,
    pub rabbitmq: Option<RabbitMq>,
    pub auth: Auth,
    pub proof: Proof,
    pub collections: Vec<Arc<Collection>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    mongodb: MongoDb,
    rabbitmq: Option<RabbitMq>,
    #[serde(default)]
    auth: Auth,
    #[serde(default)]
    proof: Proof,
    #[serde(default)]
    collection: Vec<collection::Settings>,
}

impl Config {
    /// Reads a file, then applies the `LASTEVENT_SECTION__KEY` entries of `environment`.
    ///
    /// Pass [`std::env::vars_os`] to let the process's environment override the file.
    pub fn load<S: AsRef<std::ffi::OsStr>>(path: &Path, environment: impl IntoIterator<Item = (S, S)>) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| {
            Error::stop(
                format!("cannot read {}: {error}", path.display()),
                "Name a UTF-8 TOML file with --config; `lastevent init` writes one",
            )
        })?;
        Self::parse_with(&text, environment).map_err(|error| error.during(path.display()))
    }

    /// [`load`](Self::load) for TOML text.
    pub fn parse_with<S: AsRef<std::ffi::OsStr>>(
        toml: &str,
        environment: impl IntoIterator<Item = (S, S)>,
    ) -> Result<Self> {
        let overrides = environment.into_iter().filter_map(|(name, value)| {
            Some((key_for_variable(name.as_ref().to_str()?)?, value.as_ref().to_string_lossy().into_owned()))
        });
        Self::build(toml, overrides.collect())
    }

    /// Reads a configuration from TOML text.
    pub fn parse(toml: &str) -> Result<Self> {
        Self::build(toml, Vec::new())
    }

    pub fn collection(&self, name: &str) -> Result<&Arc<Collection>> {
        self.collections.iter().find(|collection| collection.name == name).ok_or_else(|| {
            let known: Vec<_> = self.collections.iter().map(|collection| collection.name.as_str()).collect();
            Error::stop(
                format!("the config has no collection {name:?}"),
                format!("Add a [[collection]] for it, or name one of {known:?}"),
            )
        })
    }

    pub fn rabbitmq(&self) -> Result<&RabbitMq> {
        self.rabbitmq
            .as_ref()
            .ok_or_else(|| Error::stop("the config has no [rabbitmq] section", "Add one with uri and exchange"))
    }

    fn build(toml: &str, overrides: Vec<(String, String)>) -> Result<Self> {
        let builder = config::Config::builder().add_source(config::File::from_str(toml, config::FileFormat::Toml));
        let file: File = (overrides.into_iter())
            .try_fold(builder, |builder, (key, value)| builder.set_override(key, value))
            .and_then(|builder| builder.build()?.try_deserialize())
            .map_err(unreadable)?;
        let mut collections: Vec<Arc<Collection>> = Vec::new();
        for settings in file.collection {
            let collection = settings.resolve(&file.mongodb.database)?;
            collection.check_beside(&collections)?;
            collections.push(Arc::new(collection));
        }
        Ok(Self { mongodb: file.mongodb, rabbitmq: file.rabbitmq, auth: file.auth, proof: file.proof, collections })
    }
}

/// `LASTEVENT_COLLECTION__0__NAME` sets `collection[0].name`.
fn key_for_variable(name: &str) -> Option<String> {
    // Kubernetes sets LASTEVENT_PORT and the like for a service of that name.
    let path = name.strip_prefix("LASTEVENT_").filter(|path| path.contains("__"))?.to_lowercase();
    let step = |part: &str| if part.parse::<u8>().is_ok() { format!("[{part}]") } else { format!(".{part}") };
    Some(path.split("__").map(step).collect::<String>().trim_start_matches('.').to_owned())
}

fn unreadable(mut error: config::ConfigError) -> Error {
    // The library writes `collection[0]name`.
    if let config::ConfigError::Type { key: Some(key), .. } | config::ConfigError::At { key: Some(key), .. } =
        &mut error
    {
        *key = key.replace(']', "].").replace("..", ".").trim_end_matches('.').into();
    }
    // The parser quotes the faulty line behind a bar, and that line may hold a password.
    let text = error.to_string();
    // So may a text that stands where a section belongs.
    let text = match text.split_once("string \"").zip(text.rsplit_once("\", expected")) {
        Some(((before, _), (_, after))) => format!("{before}a text, expected{after}"),
        None => text,
    };
    let lines: Vec<_> = text
        .lines()
        .filter(|line| {
            !line.trim_start_matches([' ', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9']).starts_with('|')
        })
        .collect();
    Error::stop(
        lines.join(": ").trim_end_matches([':', ' ']),
        "Correct the file or the LASTEVENT_ variable; docs/configuration.md lists every key",
    )
}

/// A secret given under `key`, or in the file under `key_file`.
pub(crate) fn secret_from(
    key: &str,
    inline: &Option<SecretString>,
    file: &Option<std::path::PathBuf>,
) -> Result<Option<SecretString>> {
    match (inline, file) {
        (Some(_), Some(_)) => Err(Error::stop(format!("both {key} and {key}_file are set"), "Keep one of them")),
        // Editors and `echo` end a file with a line break, and some begin it with a byte-order mark.
        (_, Some(path)) => Ok(Some(
            read_file(&format!("{key}_file"), path)?
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\r', '\n'])
                .into(),
        )),
        (inline, None) => Ok(inline.clone()),
    }
}

pub(crate) fn read_file(key: &str, path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| {
        Error::stop(
            format!("cannot read {} ({error})", path.display()),
            format!("Point {key} at a readable UTF-8 file"),
        )
    })
}
