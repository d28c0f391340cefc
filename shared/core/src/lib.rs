//! The pure core of lastevent: how a MongoDB change becomes an [`Event`], and how an event
//! becomes a CloudEvent or a sealed trail entry. No I/O happens here.
//!
//! Programs use the `lastevent` crate, which re-exports this one as `lastevent::core`.

mod align;
mod attribution;
mod changes;
pub mod cloudevent;
mod derive;
mod diff;
pub mod entry;
mod event;
mod fields;
mod gap;
mod json;
mod merge;
pub mod paths;
pub mod raw;
mod remask;
mod rules;
pub mod seal;
mod secret;
mod sequence;
mod stamp;

pub use changes::{Change, Changes, Op};
pub use derive::Deriver;
pub use diff::diff;
pub use event::{Event, EventId, Operation, entity_key};
pub use fields::Fields;
pub use gap::Gap;
pub use json::{Json, LegacyUuid, rfc3339};
pub use merge::keep_unknown_fields;
pub use rules::Rules;
pub use secret::{MASK, Secrets};
pub use sequence::{ClusterTime, Position, Sequence};
pub use stamp::{StampNames, StampQuality};
