//! The one integration-test binary: real binaries against real servers on loopback.

mod attribution;
mod consumer;
mod contracts;
mod demo;
mod deployment;
mod history;
mod init;
mod main_path;
mod mistakes;
mod operations;
mod oracle;
mod projections;
mod proof;
mod replay;
mod restarts;
mod scale_out;
mod scan;
mod security;
mod server_upgrade;
mod sharding;
mod store;
mod tracing;
mod tutorial;
mod values;
