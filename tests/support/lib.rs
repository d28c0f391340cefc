//! What the tests share: a database and an exchange of their own, and the real binaries.

mod binary;
mod load;
mod nginx;
pub mod oracle;
mod queue;
mod seed;
mod world;

pub use binary::{Finished, Running, binary};
pub use lastevent_stack::eventually;
pub use load::Load;
pub use nginx::Nginx;
pub use queue::Queue;
pub use seed::{SEEDED_VERSIONS, seed_trail, seeded_time};
pub use world::{World, shared_mongo, shared_rabbit};

use bson::{Document, doc};

/// The fields with which a writer in any language stamps a document.
pub fn stamp(event_type: &str, version: i64) -> Document {
    doc! {
        "version": version,
        "lastModifiedOn": bson::DateTime::now(),
        "lastModifiedBy": "u-17",
        "lastEvent": { "type": event_type, "data": {}, "commandId": bson::oid::ObjectId::new().to_hex() },
    }
}

/// `fields` with a [`stamp`], for an insert, a replace or a `$set`.
pub fn stamped(mut fields: Document, event_type: &str, version: i64) -> Document {
    fields.extend(stamp(event_type, version));
    fields
}

/// A client for loopback. It skips loading the system's certificates, which takes long.
pub fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(lastevent_stack::PATIENCE).build().unwrap()
}

/// A Python example, given by its path in the repository, with the packages that `make test` installs.
pub fn python(script: &str) -> std::process::Command {
    let mut command = std::process::Command::new(lastevent_stack::repository().join(".tools/python/bin/python"));
    command.arg(lastevent_stack::repository().join(script));
    command
}
