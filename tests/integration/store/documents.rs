//! What the store writes, and what it leaves alone.

use bson::doc;

use super::*;

#[tokio::test]
async fn the_stamp_is_written_and_no_change_writes_nothing() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    let outcome = store.execute(&deposit(), Request::to("a", 5).actor("u-42").correlation_id("order-9")).await.unwrap();
    let unchanged = store.execute(&deposit(), Request::to("a", 0)).await.unwrap();
    assert_eq!((unchanged.etag(), unchanged.events.len()), (outcome.etag(), 0));

    let mut stored = world.customers().find_one(doc! {}).await.unwrap().unwrap();
    let [created, modified] =
        ["createdOn", "lastModifiedOn"].map(|key| *stored.remove(key).unwrap().as_datetime().unwrap());
    assert!(created <= modified);
    let last_event = doc! { "type": "Deposited", "data": { "amount": 5_i64 }, "commandId": outcome.command_id, "correlationId": "order-9" };
    assert_eq!(
        stored,
        doc! { "_id": "a", "owner": "u-17", "balance": 5_i64, "cards": [], "version": 2_i64, "lastModifiedBy": "u-42", "lastEvent": last_event }
    );
}

#[tokio::test]
async fn fields_that_the_struct_does_not_know_are_kept() {
    let world = World::new().await;
    let store: Store<Account> = Store::open(&world.database).await.unwrap();
    let card = |label, limit: i64, chip| doc! { "label": label, "limit": limit, "chip": chip };
    let cards = [card("gone", 1, "g"), card("edited", 2, "e"), card("moved", 3, "m")];
    world
        .customers()
        .insert_one(doc! { "_id": "a", "owner": "u-17", "balance": 7, "newer": { "x": 1 }, "cards": cards.to_vec() })
        .await
        .unwrap();
    let rearrange = Command::update("rearrange", |account: &mut Account, (), _| {
        account.cards.remove(0);
        account.cards[0].limit = 20;
        account.cards.reverse();
        account.cards.push(Card { label: "new".into(), limit: 4 });
        Ok(AccountEvent::CardsChanged.into())
    });
    assert_eq!(brief(&store.execute(&rearrange, Request::to("a", ())).await), Ok(1));

    let stored = world
        .customers()
        .find_one(doc! {})
        .projection(doc! { "balance": 1, "newer": 1, "cards": 1 })
        .await
        .unwrap()
        .unwrap();
    let cards = [card("moved", 3, "m"), card("edited", 20, "e"), doc! { "label": "new", "limit": 4_i64 }];
    assert_eq!(stored, doc! { "_id": "a", "balance": 7, "newer": { "x": 1 }, "cards": cards.to_vec() });
}

#[tokio::test]
async fn large_documents_share_no_transaction_and_oversized_ones_are_refused() {
    let world = World::new().await;
    let (store, open, deposit) = (Store::open(&world.database).await.unwrap(), open(), deposit());
    let opening = [9, 9, 9, 9, 17]
        .into_iter()
        .enumerate()
        .map(|(id, megabytes)| store.execute(&open, Request::to(id.to_string(), "x".repeat(megabytes << 20))));
    assert!(futures_util::future::join_all(opening).await.iter().map(brief).eq([
        Ok(1),
        Ok(1),
        Ok(1),
        Ok(1),
        Err("invalid")
    ]));
    let depositing = (0..4).map(|id| store.execute(&deposit, Request::to(id.to_string(), 1)));
    assert!(futures_util::future::join_all(depositing).await.iter().map(brief).eq([Ok(2); 4]));
}

#[tokio::test]
async fn a_document_that_does_not_fit_is_a_defect_that_quotes_no_value() {
    let world = World::new().await;
    let store = store_with_account(&world).await;
    world.customers().update_one(doc! {}, doc! { "$set": { "balance": "hush" } }).await.unwrap();
    let error = store.execute(&deposit(), Request::to("a", 1)).await.unwrap_err();
    assert!(
        error.code() == "defect" && error.to_string().contains("balance") && !error.to_string().contains("hush"),
        "{error}"
    );
}

#[tokio::test]
async fn a_document_that_an_index_cannot_take_is_invalid_and_no_outage() {
    let world = World::new().await;
    let store: Store<Account> = Store::open(&world.database).await.unwrap();
    let places = doc! { "name": "places", "key": { "owner": "2dsphere" } };
    lastevent::mongo::ensure_indexes(&world.database, "customers", vec![places]).await.unwrap();
    assert_eq!(brief(&store.execute(&open(), Request::to("a", "no place".into())).await), Err("invalid"));
}

#[tokio::test]
async fn a_numeric_id_is_found_whatever_its_stored_type() {
    #[derive(Serialize, Deserialize)]
    struct Numbered {}
    impl Entity for Numbered {
        type Event = AccountEvent;
        const COLLECTION: &'static str = "customers";

        fn parse_id(id: &str) -> Option<bson::Bson> {
            id.parse::<i64>().ok().map(Into::into)
        }
    }
    let world = World::new().await;
    world.customers().insert_one(doc! { "_id": 7 }).await.unwrap();
    let touch = Command::update("touch", |_: &mut Numbered, (), _| Ok(AccountEvent::CardsChanged.into()));
    let store = Store::open(&world.database).await.unwrap();
    assert_eq!(brief(&store.execute(&touch, Request::to("7", ())).await), Ok(1));
    assert_eq!(world.customers().find_one(doc! {}).await.unwrap().unwrap().get_i32("_id").unwrap(), 7);
}
