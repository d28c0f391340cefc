//! From sending a write to receiving its message, at a steady rate of writes.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::{MissedTickBehavior, interval};

use crate::backlog::{WARM_UP_EVENTS, Workload, Writer};
use crate::contender::Contender::{self, Publisher, Relay};
use crate::plan::Plan;
use crate::queue::Queue;
use crate::report::Target::AtMost;
use crate::report::{Figure, Results};
use crate::shop::{Servers, Shop};

const WRITES_PER_SECOND: [usize; 2] = [250, 2000];
const PERCENTILES: [usize; 2] = [50, 99];
const SECONDS_PER_RATE: usize = 20;

/// Writes that fall due within one tick share a command, as they would in a group commit.
const TICK: Duration = Duration::from_millis(4);

/// The shortest poll interval that Debezium accepts.
const DEBEZIUM: Contender = Contender::Debezium(&["poll.interval.ms=2"]);

pub async fn run(plan: &Plan) -> Result<Results> {
    let servers = Servers::start().await?;
    let contenders = [Publisher, DEBEZIUM, Relay];
    let mut results =
        plan.alternate(&contenders, async |contender, _| measure(plan, &servers, contender).await).await?;
    for rate in WRITES_PER_SECOND {
        for percentile in PERCENTILES {
            results = results.target(&name(percentile, rate), DEBEZIUM, AtMost(0.4));
        }
    }
    Ok(results)
}

async fn measure(plan: &Plan, servers: &Servers, contender: Contender) -> Result<Vec<Figure>> {
    let shop = Shop::open(servers, 1).await?;
    let queue = Queue::declare(&servers.rabbit).await?;
    let mut arrivals = queue.consume().await?;
    let running = contender.start(&shop).await?;

    // The warm-up creates every entity, so that each timed write is an update.
    let mut written = plan.scaled(WARM_UP_EVENTS);
    let mut writer = Writer::new(&shop, Workload { entities: written.div_ceil(20), ..Workload::STANDARD });
    tokio::try_join!(writer.write(written), arrivals.of(0..written))?;

    let mut figures = Vec::new();
    for rate in WRITES_PER_SECOND {
        let timed = plan.scaled(rate * SECONDS_PER_RATE);
        let settling = timed / 4;
        let count = settling + timed;
        let (sent, received) =
            tokio::try_join!(write_steadily(&mut writer, rate, count), arrivals.of(written..written + count))?;
        written += count;

        let mut delays: Vec<_> =
            received.into_iter().zip(sent).skip(settling).map(|(end, start)| end - start).collect();
        delays.sort_unstable();
        figures.extend(PERCENTILES.map(|percentile| {
            Figure::new(name(percentile, rate), delays[timed * percentile / 100].as_secs_f64() * 1000.0)
        }));
    }
    running.process.terminate().await?;
    arrivals.close().await?;
    queue.delete().await?;
    shop.database.drop().await?;
    Ok(figures)
}

/// Returns when each write was sent. After a slow command, the next one carries more, so the rate holds.
async fn write_steadily(writer: &mut Writer<'_>, rate: usize, count: usize) -> Result<Vec<Instant>> {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let start = ticks.tick().await;
    let mut sent = Vec::with_capacity(count);
    while sent.len() < count {
        let elapsed = ticks.tick().await - start;
        let due = count.min(elapsed.as_millis() as usize * rate / 1000);
        let batch_size = due - sent.len();
        sent.resize(due, Instant::now());
        writer.write(batch_size).await?;
    }
    Ok(sent)
}

fn name(percentile: usize, rate: usize) -> String {
    format!("p{percentile} at {rate} writes/s, ms")
}
