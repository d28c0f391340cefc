//! The library's store, on a small entity of its own.

mod concurrency;
mod documents;
mod idempotency;
mod routes;

use lastevent::{Command, CommandError, Entity, Events, Outcome, Refusal, Request, Store};
use lastevent_tests::World;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
struct Account {
    owner: String,
    balance: i64,
    #[serde(default)]
    cards: Vec<Card>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Card {
    label: String,
    limit: i64,
}

#[derive(Serialize)]
enum AccountEvent {
    Opened,
    Deposited { amount: i64 },
    CardsChanged,
    Closed,
}

impl Entity for Account {
    type Event = AccountEvent;
    const COLLECTION: &'static str = "customers";
}

fn open() -> Command<Account, String> {
    Command::create("open", |owner, _| {
        Ok((Account { owner: owner.clone(), ..Account::default() }, AccountEvent::Opened.into()))
    })
}

fn deposit() -> Command<Account, i64> {
    Command::update("deposit", |account, &amount, _| {
        assert_ne!(amount, i64::MAX, "a bug in the command");
        account.balance += amount;
        match (amount, account.balance) {
            (0, _) => Ok(Events::none()),
            (_, ..0) => Err(Refusal::new("overdrawn", "the balance is too low")),
            _ => Ok(AccountEvent::Deposited { amount }.into()),
        }
    })
}

fn close() -> Command<Account, ()> {
    Command::delete("close", |_, (), _| Ok(AccountEvent::Closed.into()))
}

/// A store that holds the account `a`, at version 1.
async fn store_with_account(world: &World<'_>) -> Store<Account> {
    let store = Store::open(&world.database).await.unwrap();
    store.execute(&open(), Request::to("a", "u-17".into())).await.unwrap();
    store
}

async fn balance(store: &Store<Account>) -> i64 {
    store.get("a").await.unwrap().unwrap().state.balance
}

/// The version that a command made, or the kind of its error.
fn brief(result: &Result<Outcome, CommandError>) -> Result<i64, &'static str> {
    result.as_ref().map(|outcome| outcome.version).map_err(CommandError::code)
}
