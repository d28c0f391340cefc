//! Every failure, with what to do about it.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use lastevent_core::Gap;
use mongodb::error::{ErrorKind, WriteFailure};

use crate::mongo::code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a worker does about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It will pass: try again with backoff.
    Retry,
    /// Nothing moves until someone applies the remedy.
    Stop,
}

/// A failure with its cause and remedy. It never holds document values or credentials.
#[derive(Clone, thiserror::Error)]
#[error("{cause}. {remedy}.")]
pub struct Error {
    pub action: Action,
    pub cause: String,
    pub remedy: String,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    Server(i32),
    Silence,
    Superseded,
    Broken(Gap),
    Other,
}

/// `main` prints errors with `Debug`, and should print the sentence.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Display::fmt(self, f)
    }
}

const HEALS: &str = "If it lasts, check the server and the network";

impl Error {
    pub fn new(action: Action, cause: impl Display, remedy: impl Display) -> Self {
        let cause = cause.to_string().trim_end_matches(['.', '\n']).to_owned();
        Self { action, cause, remedy: remedy.to_string(), origin: Origin::Other }
    }

    pub fn stop(cause: impl Display, remedy: impl Display) -> Self {
        Self::new(Action::Stop, cause, remedy)
    }

    /// An outage of something that the work depends on.
    pub fn retry(cause: impl Display) -> Self {
        Self::new(Action::Retry, cause, HEALS)
    }

    pub(crate) fn silence(waited: Duration) -> Self {
        let cause =
            format!("MongoDB gave no answer for {} s, as when it has no majority or much to scan", waited.as_secs());
        Self { origin: Origin::Silence, ..Self::retry(cause) }
    }

    /// The stream's state has changed under this owner, which must read its checkpoint again.
    pub fn superseded() -> Self {
        let error = Self::new(Action::Retry, "another owner has moved this stream", "It reopens from its checkpoint");
        Self { origin: Origin::Superseded, ..error }
    }

    /// The stream's history has a hole, and the stream stays stopped until `resync`.
    pub fn broken(gap: Gap) -> Self {
        let remedy =
            "Once the collection is as it should be, run `lastevent resync COLLECTION` to go on from a baseline";
        Self { origin: Origin::Broken(gap), ..Self::stop(gap, remedy) }
    }

    /// Stored data that a later version wrote.
    pub fn newer_format(what: impl Display, format: i64) -> Self {
        Self::stop(format!("{what} has format {format}, which a newer lastevent wrote"), "Upgrade this binary")
    }

    /// Says what was being done, in front of the cause.
    pub fn during(self, task: impl Display) -> Self {
        Self { cause: format!("{task}: {}", self.cause), ..self }
    }

    /// MongoDB's error code, if the server refused.
    pub fn server_code(&self) -> Option<i32> {
        if let Origin::Server(code) = self.origin { Some(code) } else { None }
    }

    pub fn gap(&self) -> Option<Gap> {
        if let Origin::Broken(gap) = self.origin { Some(gap) } else { None }
    }

    pub(crate) fn is_silence(&self) -> bool {
        self.origin == Origin::Silence
    }

    pub fn is_superseded(&self) -> bool {
        self.origin == Origin::Superseded
    }
}

/// The pauses between attempts: from 50 ms up to a few seconds, without end.
pub fn retry_delays() -> impl Iterator<Item = Duration> + Send + Sync + Unpin {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    delays.with_max_delay(Duration::from_secs(2)).with_jitter().without_max_times().build()
}

/// What a server or its driver reported.
pub(crate) enum Failure<'a> {
    Driver(&'a mongodb::error::Error),
    Server {
        code: i32,
        message: &'a str,
    },
    #[cfg(feature = "amqp")]
    Broker(&'a lapin::Error),
}

/// The one place that decides what each failure means.
pub(crate) fn classify(failure: Failure<'_>) -> Error {
    const CHECK_LOGIN: &str = "Check the user name, the password and authSource in [mongodb]";
    let server = |code, message| classify(Failure::Server { code, message });
    let first_of_many = |first: Option<_>| match first {
        Some((code, message)) => server(code, message),
        None => Error::retry("a majority of MongoDB's members did not confirm a write"),
    };
    match failure {
        Failure::Driver(error) => match &*error.kind {
            ErrorKind::Command(error) => server(error.code, &error.message),
            ErrorKind::Write(WriteFailure::WriteError(error)) => server(error.code, &error.message),
            ErrorKind::Write(WriteFailure::WriteConcernError(error)) => server(error.code, &error.message),
            ErrorKind::InsertMany(error) => {
                first_of_many(error.write_errors.iter().flatten().next().map(|error| (error.code, &*error.message)))
            }
            ErrorKind::BulkWrite(error) => {
                first_of_many(error.write_errors.values().next().map(|error| (error.code, &*error.message)))
            }
            ErrorKind::Transaction { message, .. } => Error::stop(message, "Correct the use of the session"),
            // Their texts can hold anything.
            ErrorKind::Custom(_) | ErrorKind::GridFs { .. } => {
                Error::stop("the driver returned a custom or a GridFS error", "Handle it where it arises")
            }
            ErrorKind::Authentication { .. } => Error::stop("MongoDB refused the login", CHECK_LOGIN),
            ErrorKind::InvalidTlsConfig { message, .. } => Error::stop(
                format!("MongoDB's TLS files cannot be used: {message}"),
                "Check the PEM files named in [mongodb]",
            ),
            ErrorKind::ServerSelection { message, .. } if message.contains("certificate") => Error::stop(
                format!("no TLS connection to MongoDB: {message}"),
                "Set mongodb.ca_file to the CA that signed the server's certificate, and connect by a name in it",
            ),
            ErrorKind::ServerSelection { message, .. } => Error::new(
                Action::Retry,
                format!("no MongoDB primary answers ({message})"),
                "Check mongodb.uri, and that the server runs as the replica set that it names",
            ),
            ErrorKind::Bson(_) | ErrorKind::BsonDeserialization(_) | ErrorKind::BsonSerialization(_) => Error::stop(
                "a document in MongoDB does not have the expected shape",
                "Check for edits to the lastevent_ collections, and that the types fit the stored documents",
            ),
            kind @ (ErrorKind::InvalidArgument { .. } | ErrorKind::IncompatibleServer { .. }) => {
                Error::stop(kind, "Check [mongodb], and that the server is MongoDB 7.0 or later")
            }
            kind => Error::retry(format!("MongoDB: {kind}")),
        },
        Failure::Server { code, message } => {
            let error = match code {
                // The rest of these messages quotes the command or the document.
                code::UNAUTHORIZED => Error::stop(
                    format!(
                        "MongoDB denied access: {}",
                        message.split([',', '}']).next().unwrap_or_default().replace("{ ", "")
                    ),
                    "Log in as a user with the role that docs/security.md lists for this command",
                ),
                code::DUPLICATE_KEY => Error::retry("MongoDB already holds a document with this unique key"),
                code::DOCUMENT_INVALID => {
                    Error::stop("a validator in MongoDB refused a document", "Change the validator or the document")
                }
                code::AUTHENTICATION_FAILED => Error::stop("MongoDB refused the login", CHECK_LOGIN),
                code::HISTORY_LOST => return Error::broken(Gap::HistoryLost),
                code if code::NEVER_PASSES.contains(&code) => Error::stop(
                    format!("MongoDB refused a request (code {code})"),
                    "Look the code up in the server's log; `lastevent doctor` checks the preconditions",
                ),
                code => Error::retry(format!(
                    "MongoDB failed with code {code} ({})",
                    message.split(['{', '"', '=']).next().unwrap_or_default().trim()
                )),
            };
            Error { origin: Origin::Server(code), ..error }
        }
        #[cfg(feature = "amqp")]
        Failure::Broker(error) => {
            let reply = if let lapin::ErrorKind::ProtocolError(reply) = error.kind() { reply.get_id() } else { 0 };
            let cause = format!("RabbitMQ: {error}");
            match reply {
                403 | 530 => Error::stop(
                    cause,
                    "Check the user, the password, the virtual host and its permissions in [rabbitmq]",
                ),
                404 => Error::new(
                    Action::Retry,
                    cause,
                    "Declare it again with its bindings; `lastevent setup` declares the exchange",
                ),
                406 if cause.contains("message size") => {
                    Error::stop(cause, "Raise the broker's max_message_size, if such messages should go whole")
                }
                406 => Error::stop(cause, "Use another name, or delete the exchange or queue that has other settings"),
                _ if cause.contains("certificate") => Error::stop(
                    cause,
                    "Set rabbitmq.ca_file to the CA that signed the broker's certificate, and connect by a name in it",
                ),
                _ => Error::new(Action::Retry, cause, "Check rabbitmq.uri, and that the broker runs"),
            }
        }
    }
}

impl From<mongodb::error::Error> for Error {
    fn from(error: mongodb::error::Error) -> Self {
        classify(Failure::Driver(&error))
    }
}

impl From<bson::error::Error> for Error {
    fn from(error: bson::error::Error) -> Self {
        mongodb::error::Error::from(error).into()
    }
}

#[cfg(feature = "amqp")]
impl From<lapin::Error> for Error {
    fn from(error: lapin::Error) -> Self {
        classify(Failure::Broker(&error))
    }
}
