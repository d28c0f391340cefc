//! Authentication, TLS and least privileges.

mod callers;
mod connections;
