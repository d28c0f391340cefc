//! Stored data that a later version wrote.

use super::*;

#[tokio::test]
async fn a_newer_checkpoint_is_refused() {
    let world = World::new().await;
    world.setup().await;
    let checkpoints = world.database.collection::<Document>("lastevent_checkpoints");
    checkpoints.update_many(doc! {}, doc! { "$set": { "format": 2 } }).await.unwrap();
    let before = checkpoints.find_one(doc! {}).await.unwrap();

    for command in ["publish", "audit", "setup", "status"] {
        let message = world.run(&[command]).await.failure();
        assert!(message.contains("has format 2") && message.contains("Upgrade this binary"), "{message}");
    }
    assert_eq!(checkpoints.find_one(doc! {}).await.unwrap(), before);
}

#[tokio::test]
async fn a_newer_entry_is_refused() {
    let world = World::new().await;
    let auditor = world.start("audit").await;
    register(&world.customers(), 0..1).await;
    world.trail(1).await;
    let trail = world.database.collection("customers_audit");
    trail.insert_one(doc! { "_id": 2_i64, "format": 2 }).await.unwrap();
    register(&world.customers(), 1..2).await;

    auditor.reports("entry 2 of customers_audit has format 2").await;
    terminate([auditor]).await;
    assert!(world.run(&["audit"]).await.failure().contains("Upgrade this binary"));
    assert_eq!(world.trail(2).await.len(), 2);
}
