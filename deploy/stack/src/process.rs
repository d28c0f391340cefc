use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::watchdog::Watched;
use crate::{scratch_dir, wait_for};

const LOG_TAIL_LINES: usize = 30;

/// A running program. It and its children are killed on drop, and when this process dies.
pub struct Process {
    name: String,
    command: Mutex<Command>,
    run: Mutex<Run>,
    log: PathBuf,
    _folder: TempDir,
}

/// One run of the program, as the leader of a process group.
struct Run {
    child: Child,
    watched: Option<Watched>,
}

impl Process {
    /// Starts `command`, with its standard output and error going to [`Self::log`].
    pub fn spawn(command: Command) -> Result<Self> {
        let folder = scratch_dir()?;
        let log = folder.path().join("log");
        let mut command = logging_to(&log, command)?;
        Ok(Self {
            name: command.get_program().display().to_string(),
            run: Mutex::new(Run::start(&mut command)?),
            command: Mutex::new(command),
            log,
            _folder: folder,
        })
    }

    pub fn pid(&self) -> u32 {
        lock(&self.run).child.id()
    }

    /// All that the program has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(&self.log).unwrap_or_default())
    }

    /// `None` while the program runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.run).exit_status()
    }

    /// Waits for the program to end by itself.
    pub async fn wait(&self) -> Result<ExitStatus> {
        let status = wait_for("its exit", async || self.exit_status()).await;
        status.map_err(|error| self.failure(error))
    }

    /// [`wait_for`] something that the program does. Fails at once, with the log, if it exits first.
    pub async fn wait_for<T>(&self, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
        let outcome = wait_for(what, async || {
            let exited = self.exit_status();
            match probe().await {
                Some(value) => Some(Ok(value)),
                None => exited.map(|status| Err(anyhow!("ended ({status}) before {what}"))),
            }
        });
        outcome.await.flatten().map_err(|error| self.failure(error))
    }

    /// Waits until the program accepts connections on a loopback port.
    pub async fn wait_for_port(&self, port: u16) -> Result<()> {
        let connect = async || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok().map(drop);
        self.wait_for(&format!("port {port} to open"), connect).await
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::TERM);
        self.thaw();
        self.wait().await
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&self) {
        lock(&self.run).kill();
    }

    /// Stops the program with SIGSTOP: its connections stay open and silent.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills the program if it still runs, and starts the same command again.
    pub fn restart(&self) -> Result<()> {
        let mut run = lock(&self.run);
        run.kill();
        *run = Run::start(&mut lock(&self.command))?;
        Ok(())
    }

    /// [`Self::restart`] with another program, which gets the same arguments and log.
    pub(crate) fn restart_as(&self, mut program: Command) -> Result<()> {
        let mut command = lock(&self.command);
        program.args(command.get_args());
        *command = logging_to(&self.log, program)?;
        drop(command);
        self.restart()
    }

    /// Signals the program and its children, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        lock(&self.run).signal(signal);
    }

    fn failure(&self, error: anyhow::Error) -> anyhow::Error {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
        anyhow!("{}: {error}. Its log ends:\n{tail}", self.name)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Run {
    fn start(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        let child = child.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { watched: Some(Watched::group(child.id())?), child })
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok()??;
        self.forget();
        Some(status)
    }

    fn signal(&self, signal: Signal) {
        if self.watched.is_some() {
            // It fails only when the whole group has ended already.
            let _ = kill_process_group(Pid::from_child(&self.child), signal);
        }
    }

    fn kill(&mut self) {
        self.forget();
        let _ = self.child.wait();
    }

    /// Kills what is left of the group and never signals it again, since its id may be reused.
    fn forget(&mut self) {
        self.signal(Signal::KILL);
        self.watched = None;
    }
}

fn logging_to(log: &Path, mut command: Command) -> Result<Command> {
    let file = File::options().create(true).append(true).open(log)?;
    command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
    Ok(command)
}

/// A test that panics must still be able to kill its processes.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
