//! Commands that meet: on one entity, in one transaction, from two replicas.

use bson::doc;
use futures_util::future::join_all;
use lastevent::store::Expected;

use super::*;

#[tokio::test]
async fn a09_one_of_ten_expecting_a_version_wins_and_ten_without_all_apply() {
    let world = World::new().await;
    let replicas = [store_with_account(&world).await, Store::open(&world.database).await.unwrap()];
    let deposit = deposit();
    for _ in 0..3 {
        replicas[0].execute(&deposit, Request::to("a", 1)).await.unwrap();
    }
    let ten = async |request: Request<i64>| {
        let results = join_all((0..10).map(|index| replicas[index % 2].execute(&deposit, request.clone()))).await;
        let mut results: Vec<_> = results.iter().map(brief).collect();
        results.sort_unstable();
        results
    };
    let contested = ten(Request::to("a", 1).expecting(Expected::Version(4))).await;
    assert_eq!(contested, [vec![Ok(5)], vec![Err("conflict"); 9]].concat());
    assert_eq!(ten(Request::to("a", 1)).await, (6..16).map(Ok).collect::<Vec<_>>());
    assert_eq!(balance(&replicas[0]).await, 14);
}

#[tokio::test]
async fn commands_that_share_a_transaction_are_each_their_own_event() {
    let world = World::new().await;
    let (_auditor, store) = (world.start("audit").await, store_with_account(&world).await);
    let (deposit, close, open) = (deposit(), close(), open());
    let deposits = join_all((1..=20).map(|amount| store.execute(&deposit, Request::to("a", amount))));
    let (deposits, closed, reopened) = tokio::join!(biased; deposits, store.execute(&close, Request::to("a", ())), store.execute(&open, Request::to("a", "u-42".into())));
    assert_eq!((brief(&deposits[19]), brief(&closed), brief(&reopened)), (Ok(21), Ok(22), Ok(1)));

    let trail = world.trail(23).await;
    assert!(trail.iter().map(|entry| entry.get_i64("version").unwrap()).eq((1..=22).chain([1])));
    assert_eq!((trail[21].get_str("type").unwrap(), trail[21].get_str("operation").unwrap()), ("Closed", "delete"));
}

#[tokio::test]
async fn each_entity_keeps_its_order_over_many_groups() {
    const ENTITIES: i64 = 7;
    let world = World::new().await;
    let (store, open, deposit) = (store_with_account(&world).await, open(), deposit());
    for id in 0..ENTITIES {
        store.execute(&open, Request::to(id.to_string(), "u-42".into())).await.unwrap();
    }
    // Most go to one entity. Unconstrained, so that all are submitted in one poll, in this order.
    let entities = Vec::from_iter((0..3000).map(|serial| if serial % 5 == 0 { serial % ENTITIES } else { 0 }));
    let deposits = entities.iter().map(|id| store.execute(&deposit, Request::to(id.to_string(), 1)));
    let outcomes = tokio::task::unconstrained(join_all(deposits)).await;

    let mut versions = [1; ENTITIES as usize];
    for (id, outcome) in entities.into_iter().zip(&outcomes) {
        versions[id as usize] += 1;
        assert_eq!(brief(outcome), Ok(versions[id as usize]));
    }
}

#[tokio::test]
async fn a_duplicate_a_refusal_or_a_panic_fails_that_command_alone() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    lastevent::mongo::ensure_indexes(
        &world.database,
        "customers",
        vec![doc! { "name": "owner", "key": { "owner": 1 }, "unique": true }],
    )
    .await
    .unwrap();
    let (open, deposit) = (open(), deposit());
    let owners = (0..30).map(|index| if index % 10 == 5 { "u-17".into() } else { format!("owner-{}", index.min(28)) });
    let opening = join_all(owners.map(|owner| store.execute(&open, Request::with_new_id(owner))));
    let depositing = join_all([5, -9, i64::MAX, 2].map(|amount| store.execute(&deposit, Request::to("a", amount))));
    let (opened, deposited) = tokio::join!(opening, depositing);

    let duplicates: Vec<_> = (0..30)
        .filter(|index| matches!(&opened[*index], Err(CommandError::Duplicate { index }) if index == "owner"))
        .collect();
    assert!(duplicates == [5, 15, 25, 28] || duplicates == [5, 15, 25, 29], "{duplicates:?}");
    assert_eq!(world.customers().count_documents(doc! {}).await.unwrap(), 27);
    assert!(deposited.iter().map(brief).eq([Ok(2), Err("refused"), Err("defect"), Ok(3)]));
    assert_eq!(balance(&store).await, 7);
}

#[tokio::test]
async fn an_entity_locked_by_another_transaction_holds_up_no_other() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    let mut session = world.database.client().start_session().await.unwrap();
    session.start_transaction().await.unwrap();
    world
        .customers()
        .update_one(doc! { "_id": "a" }, doc! { "$inc": { "balance": 100 } })
        .session(&mut session)
        .await
        .unwrap();

    let (open, deposit) = (open(), deposit());
    let others_then_unlock = async {
        let opened = join_all((0..20).map(|_| store.execute(&open, Request::with_new_id("u-42".into())))).await;
        assert!(opened.iter().all(Result::is_ok));
        session.commit_transaction().await.unwrap();
    };
    let (deposited, ()) = tokio::join!(store.execute(&deposit, Request::to("a", 1)), others_then_unlock);
    assert_eq!((brief(&deposited), balance(&store).await), (Ok(2), 101));
}

#[tokio::test]
async fn an_etag_does_not_fit_a_recreated_entity() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    let etag = store.get("a").await.unwrap().unwrap().etag;
    store.execute(&close(), Request::to("a", ())).await.unwrap();
    assert_eq!(brief(&store.execute(&deposit(), Request::to("a", 1)).await), Err("not-found"));
    store.execute(&open(), Request::to("a", "u-42".into())).await.unwrap();
    assert_eq!(brief(&store.execute(&open(), Request::to("a", "u-42".into())).await), Err("already-exists"));
    assert_eq!(
        brief(&store.execute(&deposit(), Request::to("a", 1).expecting(Expected::Etag(vec![etag]))).await),
        Err("conflict")
    );
}
