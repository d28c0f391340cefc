//! Compares what the login may do with what a worker does once `setup` has run.

use lastevent::bson::{self, doc};
use lastevent::config::Unroutable;
use lastevent::mongo::watched;
use lastevent::mongodb::Database;
use lastevent::stream::{Checkpoints, Leases};
use lastevent::{Config, Error, Result, Trail};
use lastevent_publisher::parked::DROPPED;
use serde::Deserialize;

use super::{Passed, Worker};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    authenticated_users: Vec<bson::Document>,
    authenticated_user_privileges: Vec<Privilege>,
}

#[derive(Deserialize)]
struct Privilege {
    resource: Resource,
    actions: Vec<String>,
}

/// An empty name stands for all.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    db: Option<String>,
    collection: Option<String>,
    any_resource: bool,
}

impl Privilege {
    fn allows(&self, action: &str, database: &str, collection: &str) -> bool {
        let covers = |pattern: &Option<String>, name| pattern.as_ref().is_some_and(|it| it.is_empty() || it == name);
        let Resource { db, collection: pattern, any_resource } = &self.resource;
        (*any_resource || covers(db, database) && covers(pattern, collection))
            && self.actions.iter().any(|granted| granted == action || granted == "anyAction")
    }
}

/// Unless the worker `is_named`, the login may be an operator's, which says nothing about the worker's own.
pub(super) async fn check(config: &Config, database: &Database, worker: Worker, is_named: bool) -> Result<Passed> {
    let reply = watched(database.run_command(doc! { "connectionStatus": 1, "showPrivileges": true })).await?;
    let login: Login = bson::deserialize_from_document(reply.get_document("authInfo")?.clone())?;
    if login.authenticated_users.is_empty() {
        // Fails if the server wants a login.
        Checkpoints::new(database).find(doc! { "worker": worker.name() }).await?;
        return Ok(Passed::Ok("the server asks for no login".into()));
    }
    let granted = &login.authenticated_user_privileges;
    let may = |action: &str, collection: &str| granted.iter().any(|it| it.allows(action, database.name(), collection));
    let lacking = needs(config, database, worker).into_iter().filter_map(|(collection, actions)| {
        let actions: Vec<_> = actions.iter().copied().filter(|action| !may(action, &collection)).collect();
        let place = if collection.is_empty() { "the database" } else { &collection };
        (!actions.is_empty()).then(|| format!("{} on {place}", actions.join(", ")))
    });
    let lacking: Vec<_> = lacking.collect();
    if lacking.is_empty() {
        return Ok(Passed::Ok("sufficient".into()));
    }
    if !is_named && config.collections.iter().all(|collection| may("collMod", &collection.name)) {
        return Ok(Passed::Unknown("this login can only set up; check the worker's own with --worker"));
    }
    Err(Error::stop(
        format!("the login lacks {}", lacking.join("; ")),
        "Grant the role in docs/security.md, or pass --worker if this login is only for the other worker",
    ))
}

/// Actions by collection, where the empty name is the database.
fn needs(config: &Config, database: &Database, worker: Worker) -> Vec<(String, &'static [&'static str])> {
    let followed: Vec<_> = config.collections.iter().filter(|collection| worker.follows(config, collection)).collect();
    let mut needs = Vec::new();
    let mut need = |collection: &str, actions: &'static [&'static str]| needs.push((collection.to_owned(), actions));
    if !followed.is_empty() {
        need("", &["listCollections"]);
        need(Checkpoints::COLLECTION, &["find", "update"]);
        need(Leases::COLLECTION, &["find", "insert", "update", "remove"]);
    }
    for collection in &followed {
        need(&collection.name, &["find", "changeStream"]);
        if worker == Worker::Audit {
            need(&collection.trail, &["find", "insert", "listIndexes"]);
            need(Trail::new(database, collection).overflow().name(), &["find", "insert", "listIndexes"]);
        }
    }
    if worker == Worker::Publish && !followed.is_empty() {
        need(lastevent::mongo::PARKED, &["find", "insert"]);
        if followed.iter().any(|collection| collection.unroutable == Unroutable::Drop) {
            need(DROPPED, &["insert", "update"]);
        }
    }
    needs
}
