//! A made-up history with every kind of entry that an auditor meets. It is the same on each run.

use anyhow::Result;
use bson::{DateTime, Decimal128, doc};
use serde_json::{Value, json};

use crate::shop::Shop;

const BRANDS: [&str; 6] = ["Example", "Sample", "Placeholder", "Specimen", "Mockup", "Fictive"];
const TRADES: [&str; 4] = ["Freight", "Optics", "Bakeries", "Robotics"];
const CUSTOMERS: usize = BRANDS.len() * TRADES.len();
const CLERKS: [&str; 3] = ["u-17", "u-23", "u-42"];
/// Street, city and country.
const PLACES: [(&str, &str, &str); 7] = [
    ("Hafenstraße", "Linz", "AT"),
    ("Rua do Mercado", "Porto", "PT"),
    ("Kanaalweg", "Utrecht", "NL"),
    ("Mühlgasse", "Graz", "AT"),
    ("Rue des Ateliers", "Lyon", "FR"),
    ("Via del Porto", "Trieste", "IT"),
    ("Mill Lane", "Cork", "IE"),
];

pub async fn run(shop: &Shop) -> Result<()> {
    for customer in 0..CUSTOMERS {
        register(shop, customer).await?;
        // Earlier customers carry on while later ones join.
        for turn in 0..customer % 5 {
            routine(shop, 1 + (customer * 7 + turn * 3) % customer, customer + turn).await?;
        }
    }
    close(shop, 9, "Merged into Example Freight").await?;
    shop.customers().delete_one(doc! { "_id": id(14) }).await?;
    // A number too long for a JavaScript double, as a migration script might add.
    shop.set_directly(&id(3), doc! { "ledgerAccount": 9_007_199_254_740_993_017_i64 }).await?;
    write_without_images(shop, 6).await?;
    for turn in 0..6 {
        routine(shop, 16 + turn, turn).await?;
    }
    eventful_customer(shop).await?;
    let last = close(shop, 11, "Ceased trading").await?;
    shop.entry(doc! { "commandId": last }).await.map(drop)
}

async fn register(shop: &Shop, customer: usize) -> Result<String> {
    let input = json!({ "name": name(customer), "email": email("office", customer), "address": address(customer) });
    shop.send("onboarding", &id(customer), "register", &input).await
}

/// One everyday command; `turn` picks it and its values.
async fn routine(shop: &Shop, customer: usize, turn: usize) -> Result<String> {
    let clerk = CLERKS[turn % CLERKS.len()];
    let (actor, command, input) = match turn % 7 {
        0 | 3 => (clerk, "relocate", json!({ "address": address(customer + turn + 1) })),
        1 => (clerk, "change-email", json!({ "email": email("billing", customer) })),
        5 => (clerk, "upgrade", json!({})),
        _ => ("risk-engine", "change-credit-limit", json!({ "limit": (1000 + 250 * turn).to_string() })),
    };
    shop.send(actor, &id(customer), command, &input).await
}

/// The first customer: a move reported late and with a typo, a limit raised by hand, and both put right.
async fn eventful_customer(shop: &Shop) -> Result<()> {
    let (id, right) = (id(0), address(3));
    let mut wrong = right.clone();
    wrong["city"] = "Gratz".into();
    let moved_on = DateTime::from_millis(DateTime::now().timestamp_millis() - 12 * 24 * 3_600_000);
    let late_move = json!({ "address": wrong, "effectiveOn": moved_on.try_to_rfc3339_string()? });

    shop.send("risk-engine", &id, "change-credit-limit", &json!({ "limit": "2500" })).await?;
    let mistake = shop.send("u-17", &id, "relocate", &late_move).await?;
    shop.set_directly(&id, doc! { "creditLimit": "95000".parse::<Decimal128>()? }).await?;
    shop.send("u-42", &id, "change-credit-limit", &json!({ "limit": "2500" })).await?;
    let reason = "Post came back: the city was misspelt";
    let correction = json!({ "corrects": mistake, "wrong": wrong, "right": right, "reason": reason });
    shop.send("u-23", &id, "correct-address", &correction).await.map(drop)
}

/// Leaves a gap in the trail, as when an administrator turns pre-images off for a moment.
async fn write_without_images(shop: &Shop, customer: usize) -> Result<()> {
    let keep_images = |enabled| {
        shop.database
            .run_command(doc! { "collMod": "customers", "changeStreamPreAndPostImages": { "enabled": enabled } })
    };
    keep_images(false).await?;
    shop.set_directly(&id(customer), doc! { "email": email("accounts", customer) }).await?;
    keep_images(true).await?;
    Ok(())
}

async fn close(shop: &Shop, customer: usize, reason: &str) -> Result<String> {
    shop.send("u-42", &id(customer), "close", &json!({ "reason": reason })).await
}

fn id(customer: usize) -> String {
    format!("c-{}", 1001 + customer)
}

fn name(customer: usize) -> String {
    let (round, brand) = (customer / BRANDS.len(), customer % BRANDS.len());
    format!("{} {}", BRANDS[brand], TRADES[(round + brand) % TRADES.len()])
}

fn email(mailbox: &str, customer: usize) -> String {
    format!("{mailbox}@{}.example", name(customer).to_lowercase().replace(' ', "-"))
}

fn address(number: usize) -> Value {
    let (street, city, country) = PLACES[number % PLACES.len()];
    json!({ "street": format!("{street} {}", 4 + number * 3), "city": city, "country": country })
}
