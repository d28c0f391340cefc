//! `make dev`: the stack, kept running to try things on.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::seed;
use crate::shop::{QUEUE, Shop, listening, token};

pub async fn run(folder: &Path) -> Result<()> {
    let mut shop = Shop::open(folder).await?;
    eprintln!("Making up a history…");
    seed::run(&shop).await?;
    let (history, console_url) = listening(shop.lastevent(&["serve"])?).await?;
    shop.programs.push(history);
    print_guide(&shop, &console_url);
    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
        log = first_exit(&shop) => bail!("a program ended by itself. Its log:\n{log}"),
    }
}

/// The log of the first program to end.
async fn first_exit(shop: &Shop) -> String {
    loop {
        if let Some(ended) = shop.programs.iter().find(|program| program.exit_status().is_some()) {
            return ended.log();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn print_guide(shop: &Shop, console_url: &str) {
    let (service_url, config, token) = (&shop.service_url, shop.config.display(), token("u-17"));
    let (mongo_uri, rabbit_uri) = (shop.mongo.uri(), shop.rabbit.uri());
    println!(
        r#"
Console    {console_url}
Service    {service_url}
MongoDB    {mongo_uri} (database shop)
RabbitMQ   {rabbit_uri} (queue {QUEUE})

Send a command:
  curl {service_url}/customers/c-1001/change-credit-limit \
    -H 'Authorization: Bearer {token}' -H 'Content-Type: application/json' -d '{{"limit": "7500"}}'

See what became of it:
  curl {console_url}/v1/customers/entities/c-1001/history
  target/debug/lastevent --config {config} history customers c-1001
  target/debug/lastevent --config {config} verify customers
  target/debug/lastevent --config {config} status

Ctrl-C stops everything and removes the data."#
    );
}
