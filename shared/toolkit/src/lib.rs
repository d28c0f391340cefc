//! The benefits of event sourcing for a MongoDB service, without its costs.
//!
//! A service stores each entity's current state with a `lastEvent` field that says why it last
//! changed. Workers tail the change stream and derive events and an audit trail from it.
//!
//! | To | Start at |
//! |---|---|
//! | Define an entity and its commands | [`Entity`], [`Command`] |
//! | Run commands | [`Store`], or [`http::Api`] for routes |
//! | Test commands without a database | [`Given`] |
//! | Keep a read model | [`projection::Projection`] |
//! | Handle a collection's events | [`stream::Worker`] |
//! | React to events from RabbitMQ | [`consumer::Consumer`] |
//! | Read the audit trail | [`Trail`] |

#[cfg(feature = "amqp")]
pub mod amqp;
pub mod asyncapi;
pub mod config;
#[cfg(feature = "amqp")]
pub mod consumer;
mod error;
#[cfg(feature = "host")]
pub mod host;
#[cfg(feature = "http")]
pub mod http;
pub mod mongo;
pub mod projection;
pub mod store;
pub mod stream;
pub mod trace;
pub mod trail;
mod values;

pub use config::Config;
pub use error::{Action, Error, Result, retry_delays};
pub use lastevent_core::{self as core, Event, Operation};
pub use store::{
    Command, CommandError, Context, Creation, Decision, Entity, Events, Given, Outcome, Refusal, Request, Store,
};
pub use trail::Trail;
pub use values::{Decimal, Time};
pub use {bson, mongodb};
