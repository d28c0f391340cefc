//! Runs the real binaries under command load and random faults, and lets the oracle judge the outcome.

mod faults;
mod plan;
mod report;
mod system;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use lastevent_stack::{Mongo, Rabbit};
use lastevent_tests::Load;
use lastevent_tests::oracle::Verdict;
use tokio::time::{Instant, MissedTickBehavior};

use crate::plan::Fault;
use crate::report::Report;
use crate::system::System;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TICK: Duration = Duration::from_millis(100);
const COMMANDS_PER_ENTITY: usize = 40;
const MIN_ENTITIES: usize = 500;

/// Faults pause when the clients are this many faults' worth of commands behind.
const MAX_BACKLOG_SHARES: usize = 6;

/// Tortures the binaries next to this one. Progress goes to standard error. Exits 1 on any violation.
#[derive(Parser)]
#[command(name = "chaos")]
struct Arguments {
    /// Decides the faults and the commands, though not how they interleave [default: random]
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    faults: u16,
    /// How many commands must take effect
    #[arg(long, default_value_t = 200_000)]
    commands: usize,
    /// The least time from the start of one fault to that of the next
    #[arg(long, value_name = "MS", default_value_t = 1300)]
    pace_ms: u32,
    /// Where a failed run leaves the logs of all processes
    #[arg(long, value_name = "DIR", default_value = "target/chaos")]
    logs: PathBuf,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let seed = arguments.seed.unwrap_or_else(|| rand::random::<u32>().into());
    eprintln!("seed {seed}");
    // A killed service leaves its transaction open, and by default that locks its entities for a minute.
    let mongo = Mongo::builder().three_nodes().arg("--setParameter=transactionLifetimeLimitSeconds=5");
    // Room for a long run's data, so that a killed member replays its oplog without evicting.
    let mongo = mongo.cache_gb(2.0);
    let (mongo, rabbit) = tokio::try_join!(mongo.start(), Rabbit::start())?;
    let system = System::start(&mongo, &rabbit).await?;

    let outcome = run(&system, seed, &arguments).await;
    if !matches!(outcome, Ok(true)) {
        system.save_logs(&arguments.logs)?;
        eprintln!("seed {seed} failed; the logs are in {}", arguments.logs.display());
    }
    Ok(if outcome? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns whether every promise held.
async fn run(system: &System<'_>, seed: u64, arguments: &Arguments) -> Result<bool> {
    let plan = plan::draw(seed, arguments.faults.into(), system.replicas.len());
    let entities = MIN_ENTITIES.max(arguments.commands / COMMANDS_PER_ENTITY);
    let mut load = Load::new(seed, &system.urls, system.world.customers(), entities);
    let started = Instant::now();
    torment(system, plan.clone(), &mut load, arguments).await?;
    let ledger = load.finish().await?;
    let under_load = started.elapsed();

    eprintln!("{:6.1} s  waiting for the workers, then judging", under_load.as_secs_f64());
    let evidence = system.evidence(&ledger).await?;
    system.replicas.iter().try_for_each(system::Replica::ensure_running)?;
    let verdict = Verdict::of(&ledger, &evidence);
    let (ledger, evidence, total) = (&ledger, &evidence, started.elapsed());
    print!("{}", Report { seed, plan: &plan, ledger, evidence, verdict: &verdict, under_load, total });
    Ok(verdict.count() == 0)
}

/// Starts faults one after another, each without waiting for the others to heal, and releases an equal
/// share of the commands with each. Neither gets far ahead, so the load lasts as long as the faults.
async fn torment(system: &System<'_>, mut waiting: Vec<Fault>, load: &mut Load, arguments: &Arguments) -> Result<()> {
    let (faults, started) = (waiting.len(), Instant::now());
    let ticks_per_fault = (arguments.pace_ms as usize / TICK.as_millis() as usize).max(1);
    let max_backlog = MAX_BACKLOG_SHARES * arguments.commands.div_ceil(faults);
    let (mut active, mut busy, mut ticks) = (FuturesUnordered::new(), Vec::new(), 0);
    let mut clock = tokio::time::interval(TICK);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);

    while ticks < faults * ticks_per_fault || !active.is_empty() {
        tokio::select! {
            Some(healed) = active.next() => {
                let healed = healed?;
                busy.retain(|target| *target != healed);
                continue;
            }
            _ = clock.tick() => load.check()?,
        }
        if ticks % ticks_per_fault == 0 && !waiting.is_empty() {
            let free = waiting.iter().position(|fault| !busy.contains(&fault.target));
            let Some(index) = free.filter(|_| load.backlog() <= max_backlog) else { continue };
            let fault = waiting.remove(index);
            let (seconds, number) = (started.elapsed().as_secs_f64(), faults - waiting.len());
            let (what, backlog) = (system.describe(&fault), load.backlog());
            eprintln!("{seconds:6.1} s  {number}/{faults}  {what}  ({backlog} commands waiting)");
            busy.push(fault.target);
            active.push(async move { faults::inflict(system, &fault).await.map(|()| fault.target) });
        }
        ticks += 1;
        load.release_up_to((arguments.commands * ticks / (faults * ticks_per_fault)).min(arguments.commands));
    }
    Ok(())
}
