//! Credit limits, and the tier that bounds them.

use lastevent::{Context, Decimal, Decision, Events, Refusal};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::customer::{Customer, CustomerEvent, Tier};

/// The most for a standard customer, and what a premium one starts with.
const STANDARD_CEILING: i64 = 10_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeCreditLimit {
    pub limit: Decimal,
}

pub fn change_credit_limit(customer: &mut Customer, input: &ChangeCreditLimit, _: &Context) -> Decision<CustomerEvent> {
    if input.limit < 0.into() {
        return Err(Refusal::new("limit-negative", "a credit limit cannot be below zero"));
    }
    if customer.tier == Tier::Standard && input.limit > STANDARD_CEILING.into() {
        return Err(Refusal::new("limit-too-high", format!("a limit above {STANDARD_CEILING} needs an upgrade first")));
    }
    if customer.credit_limit == input.limit {
        return Ok(Events::none());
    }
    customer.credit_limit = input.limit;
    Ok(CustomerEvent::CreditLimitChanged { limit: input.limit }.into())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Upgrade {}

/// One command with two events: consumers of either type hear of it.
pub fn upgrade(customer: &mut Customer, _: &Upgrade, _: &Context) -> Decision<CustomerEvent> {
    if customer.tier == Tier::Premium {
        return Ok(Events::none());
    }
    customer.tier = Tier::Premium;
    if customer.credit_limit == STANDARD_CEILING.into() {
        return Ok(CustomerEvent::Upgraded.into());
    }
    customer.credit_limit = STANDARD_CEILING.into();
    Ok([CustomerEvent::Upgraded, CustomerEvent::CreditLimitChanged { limit: customer.credit_limit }].into())
}

#[cfg(test)]
mod tests {
    use lastevent::Given;

    use super::*;
    use crate::commands::customer_in;

    #[test]
    fn a_standard_customer_has_a_ceiling() {
        let input = ChangeCreditLimit { limit: "10000.01".parse().unwrap() };
        Given::state(customer_in("Graz")).when(change_credit_limit, input).then_refused("limit-too-high");
    }

    #[test]
    fn an_upgrade_raises_the_limit() {
        let raised = CustomerEvent::CreditLimitChanged { limit: 10_000.into() };
        Given::state(customer_in("Graz")).when(upgrade, Upgrade {}).then([CustomerEvent::Upgraded, raised]);
    }
}
