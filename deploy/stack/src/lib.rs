//! Real MongoDB and RabbitMQ servers on loopback, for tests, benchmarks and demos.
//!
//! `deploy/servers.sh` installs the programs. Whatever is started here ends, and its data is removed,
//! when its owner is dropped or this process dies in any way. [`Mongo`], [`Rabbit`] and [`Process`]
//! belong to no runtime, so tests can share them through a `static`.

mod mongo;
mod ports;
mod process;
mod programs;
mod proxy;
mod rabbit;
mod usage;
mod wait;
mod watchdog;

pub use mongo::{Mongo, MongoBuilder};
pub use ports::free_port;
pub use process::Process;
pub use programs::{output, repository, tool};
pub use proxy::Proxy;
pub use rabbit::{Rabbit, RabbitBuilder};
pub use wait::{PATIENCE, eventually, wait_for};
pub use watchdog::scratch_dir;
