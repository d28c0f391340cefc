use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The root of the checkout that this was built from.
pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.ancestors().nth(2).expect("the package lives in deploy/stack")
}

/// A command for a program that `deploy/servers.sh` provides, such as `mongodump`.
pub fn tool(name: &str) -> Result<Command> {
    tool_of_version(name, &env::var("MONGODB_VERSION").unwrap_or_default())
}

/// [`tool`] with this version of MongoDB's servers, or the usual one if it is empty.
pub(crate) fn tool_of_version(name: &str, version: &str) -> Result<Command> {
    let tools = repository().join(".tools");
    let mut folders = vec![tools.join("servers/bin")];
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));

    if !version.is_empty() && matches!(name, "mongod" | "mongos") {
        folders = vec![tools.join(format!("mongodb-{version}/bin"))];
    }

    let program = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
    let program = program.with_context(|| format!("{name} is missing: run deploy/servers.sh"))?;
    let mut command = Command::new(program);
    // RabbitMQ's scripts look for their Erlang on PATH.
    command.env("PATH", env::join_paths(folders)?);
    Ok(command)
}

/// Runs a command to its end and returns its standard output. A failure carries all that it printed.
pub async fn output(command: Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let finished = tokio::process::Command::from(command).kill_on_drop(true).output().await;
    let finished = finished.with_context(|| format!("cannot run {program}"))?;
    let stdout = String::from_utf8_lossy(&finished.stdout);
    let stderr = String::from_utf8_lossy(&finished.stderr);
    ensure!(finished.status.success(), "{program} failed ({}):\n{stdout}{stderr}", finished.status);
    Ok(stdout.into_owned())
}
