//! The one worker loop: source, [`Event`](crate::Event), [`Handler`], checkpoint.
//!
//! The publisher, the audit worker and every projection run on it. A *stream* is one worker's
//! reading of one collection, or of one partition of it. Each stream has a lease, so that any
//! number of replicas can run, and a checkpoint, which moves only after its handler succeeded.

mod baseline;
mod change_stream;
mod checkpoint;
mod claim;
mod coordinator;
mod cursor;
mod gathering;
mod handler;
mod health;
mod layout;
mod lease;
mod live;
mod oplog;
mod recorded;
mod runner;
mod status;
mod tail;
mod worker;

pub use checkpoint::{BaselineProgress, Checkpoint, Checkpoints, Notice, Progress, TrailPlace};
pub use handler::{Batch, Handler, Stream};
pub use health::Health;
pub use lease::{Lease, Leases};
pub use status::{BaselineStatus, Status, StreamStatus};
pub use tail::tail;
pub use worker::{Start, Worker};
