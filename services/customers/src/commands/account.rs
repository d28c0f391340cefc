//! Opening an account, changing its e-mail address and closing it.

use lastevent::{Context, Creation, Decision, Events, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::customer::{Address, Customer, CustomerEvent, Tier};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Register {
    pub name: String,
    pub email: String,
    pub address: Address,
}

pub fn register(input: &Register, _: &Context) -> Creation<Customer> {
    if input.name.trim().is_empty() {
        return Err(Refusal::new("name-missing", "a customer needs a name"));
    }
    let customer = Customer {
        name: input.name.trim().into(),
        email: normalized(&input.email)?,
        address: input.address.clone(),
        credit_limit: 0.into(),
        tier: Tier::Standard,
    };
    Ok((customer, CustomerEvent::Registered.into()))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeEmail {
    pub email: String,
}

/// No command can see other customers, so a unique index is what refuses a taken address.
pub fn change_email(customer: &mut Customer, input: &ChangeEmail, _: &Context) -> Decision<CustomerEvent> {
    let email = normalized(&input.email)?;
    if email == customer.email {
        return Ok(Events::none());
    }
    customer.email = email;
    Ok(CustomerEvent::EmailChanged.into())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Close {
    pub reason: String,
}

pub fn close(_: &Customer, input: &Close, _: &Context) -> Decision<CustomerEvent> {
    Ok(Events::from(CustomerEvent::Closed).because(&input.reason))
}

fn normalized(email: &str) -> Result<String, Refusal> {
    match email.trim().split_once('@') {
        Some((mailbox, domain)) if !mailbox.is_empty() && domain.contains('.') => Ok(email.trim().to_lowercase()),
        _ => Err(Refusal::new("email-invalid", "write the e-mail address like office@example.com")),
    }
}

#[cfg(test)]
mod tests {
    use lastevent::Given;

    use super::*;
    use crate::commands::customer_in;

    #[test]
    fn registering_normalizes_the_email() {
        let input = Register {
            name: "Example Ltd".into(),
            email: " Office@Example.com".into(),
            address: customer_in("Graz").address,
        };
        let customer = Given::nothing().when_created(register, input).then([CustomerEvent::Registered]);
        assert_eq!(customer.email, "office@example.com");
    }

    #[test]
    fn the_same_email_is_no_change() {
        Given::state(customer_in("Graz"))
            .when(change_email, ChangeEmail { email: "OFFICE@example.com".into() })
            .then([]);
    }

    #[test]
    fn an_email_needs_a_domain() {
        Given::state(customer_in("Graz"))
            .when(change_email, ChangeEmail { email: "office".into() })
            .then_refused("email-invalid");
    }

    #[test]
    fn an_account_can_be_closed() {
        Given::state(customer_in("Graz"))
            .when_deleted(close, Close { reason: "Merged".into() })
            .then([CustomerEvent::Closed]);
    }
}
