//! Times a process at work, the same way for every contender.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lastevent_stack::Process;

use crate::report::Figure;

pub const RATE: &str = "events/s";
pub const CPU: &str = "CPU per event, µs";
pub const MEMORY: &str = "peak memory, MB";

/// Rare enough to cost the servers nothing that shows.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Reading {
    done: usize,
    time: Instant,
    cpu: Duration,
}

/// Watches `done` climb to `total`. The clock starts once it reaches `warm_up`, which keeps start-up
/// and JIT compilation out of the figures.
pub async fn throughput(
    process: &Process,
    warm_up: usize,
    total: usize,
    done: impl AsyncFn() -> Result<usize>,
) -> Result<Vec<Figure>> {
    let start = reach(process, warm_up, &done).await?;
    ensure!(start.done < total, "the work was over before the clock started: raise --scale");
    let end = reach(process, total, &done).await?;
    Ok(figures(total - start.done, end.time - start.time, end.cpu - start.cpu, process.peak_memory_mb()?))
}

/// Times a process that has just started, until it has handled `total` events and ends by itself.
pub async fn whole_run(process: &Process, total: usize) -> Result<Vec<Figure>> {
    let (started, mut memory_mb) = (Instant::now(), 0.0);
    // A process that has ended has no memory, but keeps its CPU time until it is waited for.
    while let Ok(peak) = process.peak_memory_mb() {
        memory_mb = peak;
        tokio::time::sleep(POLL_INTERVAL / 5).await;
    }
    let figures = figures(total, started.elapsed(), process.cpu_time()?, memory_mb);
    ensure!(process.wait().await?.success(), "it failed: {}", process.log());
    Ok(figures)
}

fn figures(events: usize, elapsed: Duration, cpu: Duration, memory_mb: f64) -> Vec<Figure> {
    vec![
        Figure::new(RATE, events as f64 / elapsed.as_secs_f64()),
        Figure::new(CPU, cpu.as_micros() as f64 / events as f64),
        Figure::new(MEMORY, memory_mb),
    ]
}

/// Takes as long as it takes, but fails when progress stops.
pub async fn reach(process: &Process, goal: usize, count: &impl AsyncFn() -> Result<usize>) -> Result<Reading> {
    let mut done = 0;
    while done < goal {
        tokio::time::sleep(POLL_INTERVAL).await;
        let progress = async || count().await.map(|now| (now > done).then_some(now)).transpose();
        done = process.wait_for(&format!("event {} of {goal}", done + 1), progress).await??;
    }
    Ok(Reading { done, time: Instant::now(), cpu: process.cpu_time()? })
}
