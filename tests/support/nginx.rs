//! Real nginx, with the config that the project ships.

use std::process::Command;

use anyhow::{Context, Result};
use lastevent_stack::{Process, free_port, repository, scratch_dir};
use tempfile::TempDir;

pub struct Nginx {
    pub url: String,
    _process: Process,
    _folder: TempDir,
}

impl Nginx {
    /// In front of the server at `upstream`, with `locations` added to the shipped ones.
    pub async fn start(upstream: &str, locations: &str) -> Result<Self> {
        let (folder, port) = (scratch_dir()?, free_port());
        let config = std::fs::read_to_string(repository().join("deploy/nginx/nginx.conf"))?
            .replace("127.0.0.1:8081", upstream.trim_start_matches("http://"))
            .replace("127.0.0.1:8443;", &format!("127.0.0.1:{port};\n{locations}"));
        std::fs::write(folder.path().join("nginx.conf"), config)?;
        let mut command = Command::new(repository().join(".tools/nginx/sbin/nginx"));
        // Under root, workers of another user could not enter the folder. Other users' nginx ignores `user`.
        command.args(["-e", "stderr", "-c", "nginx.conf", "-g", "daemon off; user root;", "-p"]).arg(folder.path());
        let process = Process::spawn(command).context("nginx is missing: run `make nginx`")?;
        process.wait_for_port(port).await?;
        Ok(Self { url: format!("http://127.0.0.1:{port}"), _process: process, _folder: folder })
    }
}
