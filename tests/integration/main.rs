//! The one integration-test binary: real binaries against real servers on loopback.

mod main_path;
