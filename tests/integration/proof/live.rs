//! `verify --live`.

use super::*;

#[tokio::test]
async fn documents_that_differ_from_their_entries_are_found() {
    let world = World::new().await;
    world.configure("secret = ['/name']");
    world.setup().await;
    for id in ["same", "edited", "removed", "revived"] {
        write(&world, id, 1, "Example Ltd").await;
    }
    delete(&world, "revived").await;
    audit(&world, 5).await;
    assert_eq!(verify_green(&world, &["--live"]).await["live"]["documents"], 3);

    world.customers().update_one(doc! { "_id": "edited" }, doc! { "$set": { "limit": 1 } }).await.unwrap();
    delete(&world, "removed").await;
    write(&world, "revived", 1, "Example Ltd").await;
    write(&world, "unseen", 1, "Example Ltd").await;
    // Moving the checkpoint on hides those writes from the worker.
    let now = lastevent::mongo::cluster_time(&world.database).await.unwrap();
    let skip = doc! { "$set": { "progress.position": { "time": now.next(), "handled": 0_i64 } } };
    world.database.collection::<Document>("lastevent_checkpoints").update_many(doc! {}, skip).await.unwrap();
    let _worker = world.start("audit").await;
    world.caught_up("audit").await;

    verify_green(&world, &[]).await;
    // Through the library, as a server's task would call it.
    let (database, collection) = (world.database.clone(), world.config().collections[0].clone());
    let checks = lastevent_auditor::Checks { live: true, ..Default::default() };
    let report = tokio::spawn(async move { lastevent_auditor::verify(&database, &collection, &checks, |_| {}).await });
    let report = serde_json::json!(report.await.unwrap().unwrap());
    let messages: Vec<_> = report["findings"].as_array().unwrap().iter().map(|finding| &finding["message"]).collect();
    let expected = [
        "document edited differs from its last entry",
        "document removed is gone, and no entry says so",
        "document revived exists, although its last entry says that it is gone",
        "document unseen has no entry",
    ];
    assert_eq!((messages, &report["firstBadPosition"]), (expected.map(Value::from).iter().collect(), &Value::Null));
}

#[tokio::test]
async fn verify_erase_and_prune_work_while_writes_go_on() {
    let world = World::new().await;
    world.configure(&format!("publish = false\n{}", keygen(&world).await));
    let _worker = world.start("audit").await;
    write(&world, "gone", 1, "Erasable Ltd").await;
    delete(&world, "gone").await;
    let writes = async {
        for round in 0..=i64::MAX {
            let id = round % 7;
            write(&world, id, round / 7 + 1, &format!("Example {round}")).await;
            if round % 5 == 0 {
                delete(&world, id).await;
            }
        }
    };
    let work = async {
        world.trail(50).await;
        let before = lastevent::Time::now().to_string();
        let erase = async { world.run(&["erase", "customers", "gone", "--reason", "Request 4"]).await.success() };
        let (_, during) = tokio::join!(erase, verify(&world, &["--live"]));
        assert!(
            during["findings"].as_array().unwrap().iter().all(|finding| finding["kind"] == "unfinishedErasure"),
            "{during:#}"
        );
        let pruned = world.run(&["prune", "customers", "--before", &before, "--json"]).await.json();
        assert!(pruned["removed"].as_u64() > Some(0), "{pruned:#}");
        verify_green(&world, &["--live"]).await
    };
    let report = tokio::select! { () = writes => unreachable!(), report = work => report };
    assert_eq!([&report["erasures"][0]["signature"], &report["pruned"]["signature"]], ["valid", "valid"]);
    assert_eq!(holders(&world, "Erasable").await, [""; 0]);
}
