//! What a process has used so far.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Process;

/// Linux reports CPU time in hundredths of a second.
const CPU_TICK: Duration = Duration::from_millis(10);

impl Process {
    /// User and system time, of all threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        let (_, after_name) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
        Ok(CPU_TICK * ticks.sum::<Result<u32, _>>()?)
    }

    pub fn peak_memory_mb(&self) -> Result<f64> {
        let status = self.proc_file("status")?;
        let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
        let kibibytes: f64 = peak.context("no VmHWM in /proc/PID/status")?.parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let path = format!("/proc/{}/{name}", self.pid());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}, which only Linux has"))
    }
}
