//! Read models in MongoDB, in which each event takes effect exactly once.
//!
//! A [`Projection`] runs one function from an [`Event`](crate::Event) to [`Writes`]. Readers use
//! the projection's name like a collection, and wait for their own commands with [`ReadModel`].
//!
//! ```no_run
//! use lastevent::projection::{Projection, Writes};
//! use lastevent::{Config, Event, Result};
//!
//! fn count_by_actor(event: &Event, writes: &mut Writes) -> Result<()> {
//!     if let Some(actor) = &event.actor {
//!         writes.increment(actor, "events", 1);
//!     }
//!     Ok(())
//! }
//!
//! async fn project(config: &Config, shutdown: impl Future<Output = ()>) -> Result<()> {
//!     let (database, customers) = (config.mongodb.connect().await?, config.collection("customers")?);
//!     Projection::new(&database, customers, "activity", count_by_actor).from_position(1).run(shutdown).await
//! }
//! ```

mod definition;
mod projector;
mod read_model;
mod switch;
mod token;
mod writes;

pub use definition::Projection;
pub use read_model::ReadModel;
pub use token::ConsistencyToken;
pub use writes::{Key, Writes};
