//! Moving, and putting right an address that was entered wrongly.

use std::collections::BTreeMap;

use lastevent::{Context, Decision, Events, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::customer::{Address, Customer, CustomerEvent};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Relocate {
    pub address: Address,
    /// The day of the move, if it is reported late.
    pub effective_on: Option<Time>,
}

pub fn relocate(customer: &mut Customer, input: &Relocate, _: &Context) -> Decision<CustomerEvent> {
    if customer.address == input.address {
        return Ok(Events::none());
    }
    customer.address = input.address.clone();
    Ok(Events::from(CustomerEvent::Relocated { city: input.address.city.clone() }).effective_on(input.effective_on))
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CorrectAddress {
    /// The `commandId` of the command that recorded the wrong address.
    pub corrects: String,
    pub wrong: Address,
    pub right: Address,
    pub reason: String,
}

/// The past is always corrected, and the present only if the customer has not moved since.
pub fn correct_address(customer: &mut Customer, input: &CorrectAddress, _: &Context) -> Decision<CustomerEvent> {
    if customer.address == input.wrong {
        customer.address = input.right.clone();
    }
    let corrected = Events::from(CustomerEvent::AddressCorrected { city: input.right.city.clone() });
    Ok(corrected.correcting(&input.corrects, BTreeMap::from([("address", &input.right)])).because(&input.reason))
}

#[cfg(test)]
mod tests {
    use lastevent::Given;

    use super::*;
    use crate::commands::customer_in;

    #[test]
    fn a_customer_moves() {
        let customer = Given::state(customer_in("Sofia"))
            .when(relocate, Relocate { address: customer_in("Graz").address, effective_on: None })
            .then([CustomerEvent::Relocated { city: "Graz".into() }]);
        assert_eq!(customer.address.city, "Graz");
    }

    #[test]
    fn a_correction_does_not_undo_a_later_move() {
        let (wrong, right) = (customer_in("Gratz").address, customer_in("Graz").address);
        let customer = Given::state(customer_in("Linz"))
            .when(correct_address, CorrectAddress { corrects: "1".into(), wrong, right, reason: "Typo".into() })
            .then([CustomerEvent::AddressCorrected { city: "Graz".into() }]);
        assert_eq!(customer.address.city, "Linz");
    }
}
