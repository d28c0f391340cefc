//! The one integration-test binary: real binaries against real servers on loopback.

mod consumer;
mod demo;
mod init;
mod main_path;
mod tracing;
