//! Connections to RabbitMQ.

use std::time::Duration;

use lapin::options::ExchangeDeclareOptions;
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Channel, Connection, ConnectionProperties, DefaultConnectionBuilder, ExchangeKind};
use secrecy::ExposeSecret;

use crate::config::{RabbitMq, read_file, secret_from};
use crate::error::{Error, Result};

/// How long the broker may take over a request before its connection is given up.
const PATIENCE: Duration = Duration::from_secs(15);

/// Runs `work`, giving up on a broker that stays silent.
pub async fn watched<T, E: Into<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T> {
    match tokio::time::timeout(PATIENCE, work).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::retry(format!("RabbitMQ gave no answer for {} s", PATIENCE.as_secs()))),
    }
}

/// The name of an exchange or a queue, checked against AMQP's limit.
pub fn name(text: &str) -> Result<ShortString> {
    ShortString::try_new(text)
        .map_err(|_| Error::stop("the name of an exchange or a queue is longer than 255 bytes", "Shorten it"))
}

impl RabbitMq {
    /// Opens a connection, which shows as `purpose` in the broker's tools. It does not reconnect.
    pub async fn connect(&self, purpose: &str) -> Result<Connection> {
        let properties = ConnectionProperties::default().with_connection_name(format!("lastevent {purpose}").into());
        let builder = DefaultConnectionBuilder::new()?
            .with_uri(self.uri()?)
            .with_tls_config(self.tls()?)
            .with_properties(properties);
        watched(builder.connect()).await
    }

    /// Opens a channel on which the exchange is known to exist.
    ///
    /// Only a missing exchange is declared, so a user without the right to configure can publish.
    pub async fn open_exchange(&self, connection: &Connection) -> Result<Channel> {
        let exchange = name(&self.exchange)?;
        let declare = async |passive| {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            let channel = connection.create_channel().await?;
            channel.exchange_declare(exchange.clone(), ExchangeKind::Topic, options, FieldTable::default()).await?;
            Ok::<_, lapin::Error>(channel)
        };
        match watched(declare(true)).await {
            Ok(channel) => Ok(channel),
            Err(_) => watched(declare(false)).await,
        }
    }

    fn uri(&self) -> Result<AMQPUri> {
        let text = secret_from("rabbitmq.uri", &self.uri, &self.uri_file)?.ok_or_else(|| {
            Error::stop("rabbitmq.uri is not set", "Set it, rabbitmq.uri_file or LASTEVENT_RABBITMQ__URI")
        })?;
        // The parser's message would quote the password.
        let mut uri: AMQPUri = text.expose_secret().trim().parse().map_err(|_| {
            Error::stop(
                "rabbitmq.uri is not a valid AMQP URI",
                "Write it like amqp://user:password@host:5672/%2f, or amqps:// for TLS",
            )
        })?;
        if let Some(username) = &self.username {
            uri.authority.userinfo.username = username.clone();
        }
        if let Some(password) = secret_from("rabbitmq.password", &self.password, &self.password_file)? {
            uri.authority.userinfo.password = password.expose_secret().into();
        }
        if uri.scheme == AMQPScheme::AMQP && (self.ca_file.is_some() || self.cert_file.is_some()) {
            return Err(Error::stop(
                "[rabbitmq] names TLS files, but its uri would connect without TLS",
                "Begin the uri with amqps://",
            ));
        }
        // Heartbeats are how a silent connection is noticed, and the broker's default is a minute.
        uri.query.heartbeat.get_or_insert(10);
        Ok(uri)
    }

    fn tls(&self) -> Result<OwnedTLSConfig> {
        let read =
            |key, path: &Option<std::path::PathBuf>| path.as_deref().map(|path| read_file(key, path)).transpose();
        let identity = match (read("rabbitmq.cert_file", &self.cert_file)?, read("rabbitmq.key_file", &self.key_file)?)
        {
            (Some(pem), Some(key)) => Some(OwnedIdentity::PKCS8 { pem: pem.into(), key: key.into() }),
            (None, None) => None,
            _ => {
                return Err(Error::stop(
                    "only one of rabbitmq.cert_file and rabbitmq.key_file is set",
                    "Set both or neither",
                ));
            }
        };
        Ok(OwnedTLSConfig { identity, cert_chain: read("rabbitmq.ca_file", &self.ca_file)? })
    }
}
