//! Runs the queries of `docs/queries.md`.

use bson::{Bson, Document, doc};
use lastevent_stack::repository;
use serde_json::Value;

use super::{audited, command};

/// The database command that a mongosh statement such as `db.name.find(…).sort(…)` sends.
fn database_command(statement: &str) -> Document {
    let mut parts = statement.split("ISODate(");
    let start = parts.next().unwrap().to_owned();
    let statement = parts.fold(start, |text, part| format!(r#"{text}{{"$date":{}"#, part.replacen(')', "}", 1)));
    let (collection, calls) = statement.trim().strip_prefix("db.").unwrap().split_once('.').unwrap();
    let mut command = Document::new();
    for call in calls.split_terminator(')') {
        let (method, argument) = call.trim().trim_start_matches('.').split_once('(').unwrap();
        let argument = Bson::try_from(serde_json::from_str::<Value>(argument).unwrap()).unwrap();
        command.extend(match method {
            "find" => doc! { "find": collection, "filter": argument },
            "aggregate" => doc! { "aggregate": collection, "pipeline": argument, "cursor": {} },
            option => doc! { option: argument },
        });
    }
    command
}

#[tokio::test]
async fn the_documented_queries_answer_their_questions() {
    let world = audited("").await;
    command(&world, "c-1", 1, doc! { "name": "Example Ltd", "address": { "city": "Sofia" } }, doc! {}).await;
    command(&world, "c-1", 2, doc! { "address.city": "Gratz" }, doc! {}).await;
    command(&world, "c-2", 1, doc! { "name": "Sample GmbH" }, doc! {}).await;
    world.customers().update_one(doc! { "_id": "c-1" }, doc! { "$set": { "name": "Edited" } }).await.unwrap();
    command(&world, "c-1", 3, doc! { "address.city": "Graz" }, doc! { "corrects": "command-2" }).await;
    world.customers().delete_one(doc! { "_id": "c-2" }).await.unwrap();
    let _auditor = world.start("audit").await;
    world.trail(6).await;
    let one_a_month = doc! { "$set": { "recordedOn": { "$dateFromParts": { "year": 2026, "month": "$_id" } } } };
    world.database.collection::<Document>("customers_audit").update_many(doc! {}, vec![one_a_month]).await.unwrap();

    let page = std::fs::read_to_string(repository().join("docs/queries.md")).unwrap();
    let (mut answers, mut last) = (Vec::new(), Vec::new());
    for section in page.split("\n## ").skip(1) {
        let statement = section.split("```").nth(1).unwrap().strip_prefix("js").unwrap();
        let reply = world.database.run_command(database_command(statement)).await.unwrap();
        last = reply.get_document("cursor").unwrap().get_array("firstBatch").unwrap().clone();
        answers.push((section.lines().next().unwrap(), last.iter().map(position).collect::<Vec<_>>()));
    }
    let expected = [
        ("An entity's history", vec![1, 2, 4, 5]),
        ("What an actor did in a month", vec![3]),
        ("Writes that skipped the service", vec![4]),
        ("Deletes, with the last state", vec![6]),
        ("Changes to a field", vec![5, 2, 1]),
        ("Who last changed a field", vec![4]),
        ("The state at a version", vec![2]),
        ("The state as known at a time", vec![2]),
        ("The changes between two versions", vec![2, 4, 5]),
        ("Corrections, with what they correct", vec![5]),
    ];
    assert_eq!(answers, expected);
    let wrong = last[0].as_document().unwrap().get_array("wrong").unwrap();
    assert_eq!(wrong.iter().map(position).collect::<Vec<_>>(), [2]);
}

fn position(entry: &Bson) -> i64 {
    entry.as_document().unwrap().get_i64("_id").unwrap()
}
