//! How much to measure, and in which order.

use std::fmt::{self, Display};

use anyhow::{Context, Result, ensure};

use crate::report::{Figure, Results};

#[derive(clap::Args)]
pub struct Plan {
    /// Multiplies every amount of work. Below 1, the JVM is not fully warm
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    scale: f64,
    /// How often each contender runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Leave out a contender, such as `debezium`
    #[arg(long, value_name = "CONTENDER")]
    without: Vec<String>,
}

impl Plan {
    pub fn scaled(&self, amount: usize) -> usize {
        (amount as f64 * self.scale).ceil() as usize
    }

    /// Measures the contenders in turn, run after run, so that a drift of the machine hits all alike.
    /// The first contender is the one that the others are compared with. Runs count from 1.
    pub async fn alternate<C: Copy + Display>(
        &self,
        contenders: &[C],
        mut measure: impl AsyncFnMut(C, u32) -> Result<Vec<Figure>>,
    ) -> Result<Results> {
        let mut results = Results::of(contenders[0]);
        for run in 1..=self.runs {
            for &contender in contenders.iter().filter(|contender| self.includes(contender)) {
                let figures = measure(contender, run).await;
                let figures = figures.with_context(|| format!("{contender} failed in run {run}"))?;
                let summary: Vec<_> = figures.iter().map(Figure::to_string).collect();
                eprintln!("  run {run}, {contender}: {}", summary.join("; "));
                results.record(contender, figures);
            }
        }
        Ok(results)
    }

    fn includes(&self, contender: impl Display) -> bool {
        let name = contender.to_string();
        !self.without.iter().any(|unwanted| unwanted.eq_ignore_ascii_case(&name))
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let profile = if cfg!(debug_assertions) { "unoptimised" } else { "release" };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        write!(f, "Median (min–max) of {} runs at scale {}; {profile} build; {cores} cores.", self.runs, self.scale)
    }
}

fn positive(text: &str) -> Result<f64> {
    let scale: f64 = text.parse()?;
    ensure!(scale.is_normal() && scale > 0.0, "give a number above 0, such as 0.05");
    Ok(scale)
}
