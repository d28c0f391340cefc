//! The `[mongodb]` section, and the connection that it describes.

use std::path::PathBuf;
use std::time::Duration;

use mongodb::error::ErrorKind;
use mongodb::options::{ClientOptions, Tls, TlsOptions};
use mongodb::{Client, Database};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::secret_from;
use crate::error::{Error, Result};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MongoDb {
    uri: Option<SecretString>,
    uri_file: Option<PathBuf>,
    pub database: String,
    username: Option<String>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    /// The client's certificate and its key, in one PEM file.
    cert_key_file: Option<PathBuf>,
}

impl MongoDb {
    /// A handle on the database. Connections open on first use.
    pub async fn connect(&self) -> Result<Database> {
        let uri = secret_from("mongodb.uri", &self.uri, &self.uri_file)?.ok_or_else(|| {
            Error::stop("mongodb.uri is not set", "Set it, mongodb.uri_file or LASTEVENT_MONGODB__URI")
        })?;
        let mut options = ClientOptions::parse(uri.expose_secret().trim()).await.map_err(|error| match *error.kind {
            // The driver's message can quote the password.
            ErrorKind::InvalidArgument { .. } => Error::stop(
                "mongodb.uri is not a valid connection string",
                "Write it like mongodb://user:password@host:27017/?replicaSet=rs0, with @, : and / in the password percent-encoded",
            ),
            _ => error.into(),
        })?;
        refuse_imitations(&options)?;
        if let Some(username) = &self.username {
            options.credential.get_or_insert_default().username = Some(username.clone());
        }
        if let Some(password) = secret_from("mongodb.password", &self.password, &self.password_file)? {
            options.credential.get_or_insert_default().password = Some(password.expose_secret().into());
        }
        if self.ca_file.is_some() || self.cert_key_file.is_some() {
            let mut tls = if let Some(Tls::Enabled(tls)) = options.tls.take() { tls } else { TlsOptions::default() };
            tls.ca_file_path = self.ca_file.clone().or(tls.ca_file_path);
            tls.cert_key_file_path = self.cert_key_file.clone().or(tls.cert_key_file_path);
            options.tls = Some(Tls::Enabled(tls));
        }
        options.app_name.get_or_insert_with(|| "lastevent".into());
        // Each open cursor holds a connection while it waits, and leases must never queue behind them.
        options.max_pool_size.get_or_insert(256);
        // Notice a dead primary within a lease's lifetime.
        options.heartbeat_freq.get_or_insert(Duration::from_secs(2));
        options.connect_timeout.get_or_insert(Duration::from_secs(5));
        options.server_selection_timeout.get_or_insert(Duration::from_secs(10));
        // With a set's name the driver ignores a standalone server, and could only say that nothing answers.
        let watch_for_standalone = options.repl_set_name.is_some().then(|| options.clone());
        let database = Client::with_options(options)?.database(&self.database);
        if let Some(options) = watch_for_standalone {
            tokio::select! {
                true = is_standalone(options) => return Err(crate::mongo::standalone()),
                _ = database.run_command(bson::doc! { "ping": 1 }).into_future() => {}
            }
        }
        Ok(database)
    }
}

async fn is_standalone(mut options: ClientOptions) -> bool {
    options.hosts.truncate(1);
    (options.repl_set_name, options.credential, options.direct_connection) = (None, None, Some(true));
    let Ok(client) = Client::with_options(options) else { return false };
    let hello = client.database("admin").run_command(bson::doc! { "hello": 1 }).await;
    hello.is_ok_and(|hello| !["setName", "isreplicaset", "msg"].iter().any(|key| hello.contains_key(key)))
}

fn refuse_imitations(options: &ClientOptions) -> Result<()> {
    const IMITATIONS: [(&str, &str); 3] = [
        (".docdb.amazonaws.com", "Amazon DocumentDB"),
        (".docdb-elastic.amazonaws.com", "Amazon DocumentDB"),
        (".cosmos.azure.com", "Azure Cosmos DB"),
    ];
    match IMITATIONS.iter().find(|(domain, _)| options.hosts.iter().any(|host| host.to_string().contains(domain))) {
        Some((_, product)) => Err(Error::stop(
            format!("{product} keeps no pre-images, so changes cannot be diffed"),
            "Use MongoDB 7.0 or later",
        )),
        None => Ok(()),
    }
}
