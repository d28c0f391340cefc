//! Whether a failure is the message's fault.

use std::any::Any;
use std::fmt::Display;

use mongodb::error::TRANSIENT_TRANSACTION_ERROR;

use crate::error::{Action, Error};
use crate::mongo::code;
use crate::store::CommandError;

/// Why a handler did not finish. `?` makes one from any error.
///
/// An unreachable or failing-over MongoDB is an outage; every other error is a fault.
/// The text is logged, so keep document values out of it.
#[derive(Debug)]
pub struct Failure(pub(super) Cause);

#[derive(Debug)]
pub(super) enum Cause {
    Outage(Error),
    Fault(String),
    /// The handler's fault if it keeps happening, but a failover looks the same once.
    Unclear(&'static str),
}

impl Failure {
    /// Something is wrong with this message: after its retries it is dead-lettered.
    pub fn fault(cause: impl Display) -> Self {
        Self(Cause::Fault(cause.to_string()))
    }

    /// Something that the handler needs is down: the message waits for as long as that takes.
    pub fn outage(cause: impl Display) -> Self {
        Error::retry(cause).into()
    }

    /// A failure of the inbox's own reads and writes, which the handler is to blame for in one case only.
    pub(super) fn of_inbox(error: Error) -> Self {
        if error.server_code() == Some(code::NO_SUCH_TRANSACTION) {
            return Self(Cause::Unclear(
                "MongoDB aborted the transaction, as it does when a handler ignores a failed write",
            ));
        }
        Self(Cause::Outage(error))
    }

    fn judge(error: Error, is_transient: bool) -> Self {
        let is_outage = match error.server_code() {
            Some(code::NO_SUCH_TRANSACTION) => return Self::of_inbox(error),
            Some(code) => is_transient || code::NOT_THE_REQUEST.contains(&code),
            None => error.action == Action::Retry,
        };
        Self(if is_outage { Cause::Outage(error) } else { Cause::Fault(error.cause) })
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let any: &dyn Any = &error;
        if let Some(driver) = any.downcast_ref::<mongodb::error::Error>() {
            Self::judge(driver.clone().into(), driver.contains_label(TRANSIENT_TRANSACTION_ERROR))
        } else if let Some(CommandError::Unavailable(error)) = any.downcast_ref() {
            Self(Cause::Outage(error.clone()))
        } else if let Some(error) = any.downcast_ref::<Error>() {
            Self::judge(error.clone(), false)
        } else {
            Self::fault(error)
        }
    }
}
