//! Errors as RFC 9457 problem details.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Action, Error};
use crate::mongo::code;
use crate::store::CommandError;

/// An error response.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Problem {
    /// `urn:lastevent:problem:` and the kind of problem.
    #[serde(rename = "type")]
    kind: String,
    title: &'static str,
    pub(super) status: u16,
    /// The cause and the fix, for people.
    detail: String,
    /// The command's own code for a refusal, or the index for a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    /// The entity's actual version, in a conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i64>,
}

impl Problem {
    pub fn new(status: StatusCode, kind: &str, detail: impl ToString) -> Self {
        Self {
            kind: format!("urn:lastevent:problem:{kind}"),
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
            code: None,
            version: None,
        }
    }

    pub fn detail(&self) -> &str {
        &self.detail
    }

    pub(super) fn with_detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad-request", detail)
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not-found", detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let headers = [(header::CONTENT_TYPE, "application/problem+json"), (header::CACHE_CONTROL, "no-store")];
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => None,
        };
        (status, headers, advice, axum::Json(self)).into_response()
    }
}

/// The cause goes to the log: it names hosts and collections, which callers need not learn.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        tracing::error!("{error}");
        match error.action {
            Action::Retry if error.server_code() == Some(code::TIME_LIMIT) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "too-slow", "the search took too long: narrow it")
            }
            Action::Retry => {
                let detail = "the database is unavailable: try again, a command with the same Idempotency-Key";
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
            }
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "defect", "the service failed; its log has the cause"),
        }
    }
}

impl From<CommandError> for Problem {
    fn from(error: CommandError) -> Self {
        let problem = |status| Self::new(status, error.code(), &error);
        match &error {
            CommandError::Refused(refusal) => {
                Self { code: Some(refusal.code.clone()), ..problem(StatusCode::UNPROCESSABLE_ENTITY) }
            }
            CommandError::Forbidden(_) => problem(StatusCode::FORBIDDEN),
            CommandError::NotFound => problem(StatusCode::NOT_FOUND),
            CommandError::AlreadyExists => problem(StatusCode::CONFLICT),
            CommandError::Duplicate { index } => Self { code: Some(index.clone()), ..problem(StatusCode::CONFLICT) },
            CommandError::Conflict { version } => {
                Self { version: *version, ..problem(StatusCode::PRECONDITION_FAILED) }
            }
            CommandError::KeyReused | CommandError::Invalid(_) => problem(StatusCode::UNPROCESSABLE_ENTITY),
            CommandError::Defect(cause) => Error::stop(cause, "The command was not applied").into(),
            CommandError::Unavailable(cause) => cause.clone().into(),
        }
    }
}

impl From<PathRejection> for Problem {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        let cause = std::error::Error::source(&rejection).unwrap_or(&rejection);
        Self::bad_request(format!("the query cannot be read: {cause}"))
    }
}
