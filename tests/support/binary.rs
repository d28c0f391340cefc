//! The project's binaries, run as users run them.

use std::process::Command;

use lastevent_stack::{Process, free_port};

/// A binary that was built along with the tests.
pub fn binary(name: &str) -> Command {
    let this = std::env::current_exe().unwrap();
    // How deep below the binaries a test lies is Cargo's own affair.
    let path = this.ancestors().skip(1).map(|folder| folder.join(name)).find(|path| path.is_file());
    Command::new(path.unwrap_or_else(|| panic!("{name} is not built: run `make test`")))
}

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub async fn run(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let output = tokio::time::timeout(lastevent_stack::PATIENCE, command.kill_on_drop(true).output()).await;
        let output = output.expect("the command did not end").unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// What it printed, having succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// Its error message, having failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.code, Some(2), "{self:#?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success()).unwrap()
    }
}

/// A long-running command with its probes. A failing test prints its log.
pub struct Running {
    process: Process,
    admin_port: u16,
}

impl Running {
    pub fn spawn(mut command: Command) -> Self {
        let admin_port = free_port();
        command.arg(format!("--admin-listen=127.0.0.1:{admin_port}"));
        Self { process: Process::spawn(command).unwrap(), admin_port }
    }

    pub async fn ready(self) -> Self {
        self.wait_until_ready().await;
        self
    }

    pub async fn wait_until_ready(&self) {
        self.process
            .wait_for("readiness", async || self.admin("/readyz").await.filter(|(status, _)| *status == 200))
            .await
            .unwrap();
    }

    /// The status and body of a probe, if the process answers.
    pub async fn admin(&self, path: &str) -> Option<(u16, String)> {
        let response = crate::http().get(format!("http://127.0.0.1:{}{path}", self.admin_port)).send().await.ok()?;
        Some((response.status().as_u16(), response.text().await.ok()?))
    }

    /// Waits until `/healthz` mentions `text`.
    pub async fn reports(&self, text: &str) {
        let probe =
            async || self.admin("/healthz").await.filter(|(status, body)| *status == 200 && body.contains(text));
        self.process.wait_for(&format!("/healthz to mention {text:?}"), probe).await.unwrap();
    }
}

impl std::ops::Deref for Running {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- log of process {} ---\n{}", self.process.pid(), self.process.log());
        }
    }
}
