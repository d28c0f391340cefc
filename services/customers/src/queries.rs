//! The queries: a customer by id, and filtered lists.

use lastevent::http::Queries;
use lastevent::mongodb::Database;

use crate::customer::Customer;

/// Reads the entities' own collection, so a query sees a command as soon as that has returned.
pub fn queries(database: &Database) -> Queries<Customer, Customer> {
    Queries::new(database).filter("city", "address.city").filter("tier", "tier").filter_with(
        "email",
        "email",
        |email| Some(email.trim().to_lowercase().into()),
    )
}
