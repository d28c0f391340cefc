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
