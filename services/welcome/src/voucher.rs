//! This service's own entity: the voucher that a new customer gets.

use lastevent::{Context, Creation, Decimal, Entity};
use serde::{Deserialize, Serialize};

const AMOUNT: i64 = 25;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Voucher {
    pub customer_id: String,
    pub amount: Decimal,
}

#[derive(Serialize)]
pub enum VoucherEvent {
    Issued,
}

impl Entity for Voucher {
    type Event = VoucherEvent;
    const COLLECTION: &'static str = "vouchers";
}

#[derive(Serialize)]
pub struct Issue {
    pub customer_id: String,
}

pub fn issue(input: &Issue, _: &Context) -> Creation<Voucher> {
    Ok((Voucher { customer_id: input.customer_id.clone(), amount: AMOUNT.into() }, VoucherEvent::Issued.into()))
}
