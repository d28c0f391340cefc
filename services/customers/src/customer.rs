//! The entity and its events.

use lastevent::{Decimal, Entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Customer {
    pub name: String,
    pub email: String,
    pub address: Address,
    pub credit_limit: Decimal,
    pub tier: Tier,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub street: String,
    pub city: String,
    pub country: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Standard,
    Premium,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum CustomerEvent {
    Registered,
    Relocated { city: String },
    AddressCorrected { city: String },
    EmailChanged,
    CreditLimitChanged { limit: Decimal },
    Upgraded,
    Closed,
}

impl Entity for Customer {
    type Event = CustomerEvent;
    const COLLECTION: &'static str = "customers";
}
