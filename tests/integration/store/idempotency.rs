//! A key gives the first result, and never applies twice.

use bson::doc;
use futures_util::future::join_all;
use lastevent_stack::Mongo;
use lastevent_tests::shared_rabbit;

use super::*;

#[tokio::test]
async fn a_repeat_gets_the_first_result_whatever_came_between() {
    let world = World::new().await;
    let (store, deposit) = (store_with_account(&world).await, deposit());
    let keyed = |key: &str, amount| Request::to("a", amount).idempotency_key(key);
    let first = store.execute(&deposit, keyed("applied", 5)).await.unwrap();
    assert_eq!(brief(&store.execute(&deposit, keyed("refused", -50)).await), Err("refused"));
    for _ in 0..60 {
        store.execute(&deposit, Request::to("a", 1)).await.unwrap();
    }

    let restarted = Store::open(&world.database).await.unwrap();
    let repeat = restarted.execute(&deposit, keyed("applied", 5)).await.unwrap();
    assert_eq!(
        (repeat.version, &repeat.command_id, repeat.replayed, first.replayed),
        (2, &first.command_id, true, false)
    );
    assert_eq!(brief(&restarted.execute(&deposit, keyed("refused", -50)).await), Err("refused"));
    assert_eq!(brief(&restarted.execute(&deposit, keyed("applied", 6)).await), Err("key-reused"));
    assert_eq!(balance(&store).await, 65);
    assert_eq!(
        brief(&restarted.execute(&deposit, keyed("applied", 5).actor("u-42")).await),
        Ok(63),
        "keys belong to their caller"
    );
}

#[tokio::test]
async fn one_key_sent_many_times_at_once_creates_one_entity() {
    let world = World::new().await;
    let (replicas, open) = ([store_with_account(&world).await, Store::open(&world.database).await.unwrap()], open());
    let request = Request::with_new_id(String::from("u-42")).idempotency_key("k");
    let outcomes: Vec<_> = join_all((0..20).map(|index| replicas[index % 2].execute(&open, request.clone())))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert!(outcomes.iter().all(|outcome| outcome.id == outcomes[0].id));
    assert_eq!(outcomes.iter().filter(|outcome| !outcome.replayed).count(), 1);
    assert_eq!(world.customers().count_documents(doc! {}).await.unwrap(), 2);
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_applies_once() {
    let mongo = Mongo::start().await.unwrap();
    let mut world = World::on(&mongo, shared_rabbit().await).await;
    // Each fault costs a heartbeat, and three of the driver's own 10 s would use up the command's time.
    world.database = world.config().mongodb.connect().await.unwrap();
    let (store, admin) = (store_with_account(&world).await, world.database.client().database("admin"));
    let faults = [
        doc! { "failCommands": ["commitTransaction"], "writeConcernError": { "code": 91, "errmsg": "committed, but not confirmed" } },
        doc! { "failCommands": ["commitTransaction"], "closeConnection": true },
        doc! { "failCommands": ["update"], "closeConnection": true },
    ];
    for (done, fault) in (1..).zip(faults) {
        admin
            .run_command(doc! { "configureFailPoint": "failCommand", "mode": { "times": 3 }, "data": fault })
            .await
            .unwrap();
        assert_eq!(brief(&store.execute(&deposit(), Request::to("a", 1)).await), Ok(done + 1));
        assert_eq!(balance(&store).await, done);
    }
}

#[tokio::test]
async fn the_step_before_can_fetch_or_forbid_and_does_not_hide_a_first_result() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    world.database.collection("rates").insert_one(doc! { "rate": 3 }).await.unwrap();
    let rates = world.database.collection::<bson::Document>("rates");
    let exchange = deposit().before(move |amount: i64, context| {
        let rates = rates.clone();
        async move {
            let rate = rates.find_one_and_delete(doc! {}).await.map_err(lastevent::Error::from)?;
            let rate = rate
                .filter(|_| context.actor.is_some())
                .ok_or(CommandError::Forbidden("no rate for this caller".into()))?;
            Ok(amount * i64::from(rate.get_i32("rate").unwrap()))
        }
    });
    let request = Request::to("a", 2).actor("u-17");
    for _ in 0..2 {
        assert_eq!(brief(&store.execute(&exchange, request.clone().idempotency_key("k")).await), Ok(2));
    }
    assert_eq!(brief(&store.execute(&exchange, request.idempotency_key("other")).await), Err("forbidden"));
    assert_eq!(balance(&store).await, 6);
}
