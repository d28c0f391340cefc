//! Authentication, TLS and least privileges.

mod callers;
