//! The commands, one use case to a file, and their routes.

pub mod account;
pub mod address;
pub mod credit;

use lastevent::bson::doc;
use lastevent::http::Api;
use lastevent::mongodb::Database;
use lastevent::{Command, Entity, Result, Store, mongo};

use crate::customer::Customer;

/// Opens the store, with the index that keeps e-mail addresses unique.
pub async fn open_store(database: &Database) -> Result<Store<Customer>> {
    let store = Store::open(database).await?;
    let unique_email = doc! { "name": "email", "key": { "email": 1 }, "unique": true };
    mongo::ensure_indexes(database, Customer::COLLECTION, vec![unique_email]).await?;
    Ok(store)
}

pub fn routes(api: Api, store: &Store<Customer>) -> Api {
    api.command(store, Command::create("register", account::register))
        .command(store, Command::update("change-email", account::change_email))
        .command(store, Command::delete("close", account::close))
        .command(store, Command::update("relocate", address::relocate))
        .command(store, Command::update("correct-address", address::correct_address))
        .command(store, Command::update("change-credit-limit", credit::change_credit_limit))
        .command(store, Command::update("upgrade", credit::upgrade))
}

#[cfg(test)]
fn customer_in(city: &str) -> Customer {
    use crate::customer::{Address, Tier};
    Customer {
        name: "Example Ltd".into(),
        email: "office@example.com".into(),
        address: Address { street: "1 Main Street".into(), city: city.into(), country: "AT".into() },
        credit_limit: 1000.into(),
        tier: Tier::Standard,
    }
}
