//! Cleans up after this process when no destructor runs: statics, Ctrl-C, SIGKILL.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// `read` returns when the kernel closes our end of the pipe. A dying server may still add a file
/// while its folder is being removed, hence the second attempt.
const SCRIPT: &str = r#"
read -r _
for group in "$1"/groups/*; do kill -s KILL -- "-${group##*/}"; done
rm -rf "$1" || { sleep 2; rm -rf "$1"; }
"#;

static WATCHDOG: LazyLock<Watchdog> =
    LazyLock::new(|| Watchdog::start().expect("the watchdog needs `sh` and a temporary folder"));

struct Watchdog {
    root: PathBuf,
    _shell: Child,
}

impl Watchdog {
    fn start() -> Result<Self> {
        let root = TempDir::with_prefix("lastevent-")?.keep();
        fs::create_dir(root.join("groups"))?;
        let shell = Command::new("sh")
            .args(["-c", SCRIPT, "lastevent-watchdog"])
            .arg(&root)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of the reach of Ctrl-C.
            .spawn()?;
        Ok(Self { root, _shell: shell })
    }
}

/// An empty folder that is removed on drop, or else when this process ends.
pub fn scratch_dir() -> Result<TempDir> {
    TempDir::with_prefix_in("scratch-", &WATCHDOG.root).context("cannot create a scratch folder")
}

/// While this exists, the watchdog kills a process group if we die.
pub(crate) struct Watched(PathBuf);

impl Watched {
    pub(crate) fn group(id: u32) -> Result<Self> {
        let entry = WATCHDOG.root.join("groups").join(id.to_string());
        fs::write(&entry, "").context("cannot register a process with the watchdog")?;
        Ok(Self(entry))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
