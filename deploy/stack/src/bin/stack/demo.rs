//! `make demo`: the whole path on one screen.

use anyhow::{Context, Result, ensure};
use bson::{Bson, Document, doc};
use comfy_table::{Table, presets};
use lapin::options::BasicGetOptions;
use lastevent_stack::{scratch_dir, wait_for};
use serde_json::{Value, json};

use crate::shop::{QUEUE, Shop};

const CUSTOMER: &str = "c-1";

pub async fn run() -> Result<()> {
    let folder = scratch_dir()?;
    let shop = Shop::open(folder.path()).await?;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["WRITE", "RABBITMQ GOT", "ENTRY", "ACTOR", "CHANGES"]);

    let address = |city| json!({ "street": "1 Main Street", "city": city, "country": "AT" });
    let customer = json!({ "name": "Example Ltd", "email": "office@example.com", "address": address("Linz") });
    for (actor, command, input) in [
        ("u-17", "register", customer),
        ("u-17", "relocate", json!({ "address": address("Graz") })),
        ("u-42", "change-credit-limit", json!({ "limit": "5000" })),
    ] {
        shop.send(actor, CUSTOMER, command, &input).await?;
        table.add_row(follow(&shop, &format!("POST {command}")).await?);
    }
    shop.set_directly(CUSTOMER, doc! { "tier": "premium" }).await?;
    table.add_row(follow(&shop, "updateOne, by hand").await?);
    shop.send("u-42", CUSTOMER, "close", &json!({ "reason": "Merged" })).await?;
    table.add_row(follow(&shop, "POST close").await?);

    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    println!("\n{}", table.trim_fmt());
    tamper(&shop).await
}

/// A row for the latest write: the queue's next message, beside the trail's entry with the same id.
async fn follow(shop: &Shop, write: &str) -> Result<[String; 5]> {
    let next = async || shop.channel.basic_get(QUEUE.into(), BasicGetOptions { no_ack: true }).await.ok()?;
    let event: Value = serde_json::from_slice(&wait_for("a message", next).await?.delivery.data)?;
    let entry = shop.entry(doc! { "eventId": event["id"].as_str() }).await?;
    Ok([
        write.into(),
        event["type"].as_str().context("the event has no type")?.into(),
        entry.get_i64("_id")?.to_string(),
        entry.get_str("actor").unwrap_or("-").into(),
        summary(&entry)?,
    ])
}

fn summary(entry: &Document) -> Result<String> {
    let changes = entry.get_array("changes")?;
    Ok(match entry.get_str("operation")? {
        "insert" => format!("{} fields added", changes.len()),
        "delete" => "deleted, last state kept".into(),
        _ => changes.iter().filter_map(Bson::as_document).map(replacement).collect::<Vec<_>>().join(", "),
    })
}

fn replacement(change: &Document) -> String {
    let text = |key| change.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    let [path, old, value] = ["path", "old", "value"].map(|key| text(key).unwrap_or_default());
    format!("{path}: {old} → {value}")
}

/// Rewrites history as a database administrator could, and shows that it does not go unnoticed.
async fn tamper(shop: &Shop) -> Result<()> {
    ensure!(verify(shop)? == Some(0), "the untouched trail did not verify");
    println!("\nSomeone edits the trail itself, to blame u-17 for entry 3:");
    shop.trail().update_one(doc! { "_id": 3 }, doc! { "$set": { "actor": "u-17" } }).await?;
    ensure!(verify(shop)? == Some(1), "the edit went unnoticed");
    Ok(())
}

fn verify(shop: &Shop) -> Result<Option<i32>> {
    println!("\n$ lastevent verify customers");
    Ok(shop.lastevent(&["verify", "customers"])?.status()?.code())
}
