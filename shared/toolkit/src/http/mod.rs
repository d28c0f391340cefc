//! HTTP routes for commands and queries, made from their definitions.

mod access;
mod api;
mod body;
mod commands;
mod jwt;
mod openapi;
mod problem;
mod queries;

#[cfg(feature = "host")]
pub(crate) use access::bind;
pub use access::{Access, Caller, Right};
pub use api::Api;
pub use openapi::OpenApi;
pub use problem::Problem;
pub use queries::Queries;
pub use {axum, schemars};

/// The `tracing` target of who read or was refused what. No log level turns it off.
pub const ACCESS_LOG: &str = "lastevent::access";
