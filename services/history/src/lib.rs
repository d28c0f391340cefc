//! Questions to an audit trail: searches, state at any point, a feed and exports.
//!
//! [`History`] answers them for one collection, and [`serve`] puts them on HTTP. Nothing here writes.

mod activity;
mod atom;
mod blame;
mod console;
mod effective;
mod export;
pub mod feed;
mod history;
mod http;
mod pointer;
mod question;
mod record;
mod search;
mod spreadsheet;
mod state;

pub use activity::{Activity, Bucket};
pub use blame::{Author, Blame, BlamedField};
pub use export::Format;
pub use history::{Failure, History};
pub use http::{router, serve};
pub use question::{Filter, Moment, Order, Paging, Point, Span};
pub use record::{Plain, Record};
pub use search::Page;
pub use state::{Diff, State, Status};
