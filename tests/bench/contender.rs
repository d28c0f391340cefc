//! The programs that are compared. Each runs as a process of its own, from the shop's first change.

use std::env;
use std::fmt::{self, Display};
use std::process::Command;

use anyhow::Result;
use lastevent_stack::{Process, output, repository, scratch_dir};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::shop::{EXCHANGE, Shop};

#[derive(Clone, Copy)]
pub enum Contender {
    Projector,
    Replayer,
    Publisher,
    Auditor,
    Verifier,
    /// With the properties that tune it for the row.
    Debezium(&'static [&'static str]),
    Upsert,
    Relay,
    Copy,
    Scan,
    Count,
}

pub struct Running {
    pub process: Process,
    _folder: TempDir,
}

impl Contender {
    pub async fn start(self, shop: &Shop) -> Result<Running> {
        shop.rewind().await?;
        let folder = scratch_dir()?;
        let mut command = match self {
            Self::Projector => {
                let mut project = Command::new(env::current_exe()?);
                project.args(["project", &shop.config()]);
                project
            }
            Self::Upsert => bare(shop, &["upsert"])?,
            Self::Replayer => {
                let mut replay = shop.lastevent("replay")?;
                replay.arg(&shop.collections[0]);
                replay
            }
            Self::Publisher => shop.lastevent("publish")?,
            Self::Auditor => shop.lastevent("audit")?,
            Self::Verifier => {
                let mut verify = shop.lastevent("verify")?;
                verify.args([&shop.collections[0], "--json"]);
                verify
            }
            Self::Debezium(tuning) => debezium(shop, tuning).await?,
            Self::Relay => bare(shop, &["relay", &shop.rabbit_uri])?,
            Self::Copy => bare(shop, &["copy"])?,
            Self::Scan => bare(shop, &["scan"])?,
            Self::Count => bare(shop, &["count"])?,
        };
        command.current_dir(folder.path());
        Ok(Running { process: Process::spawn(command)?, _folder: folder })
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Projector | Self::Replayer | Self::Publisher | Self::Auditor | Self::Verifier => "lastevent",
            Self::Debezium(_) => "Debezium",
            Self::Upsert => "bare upsert",
            Self::Relay => "bare relay",
            Self::Copy => "bare copy",
            Self::Scan | Self::Count => "bare scan",
        })
    }
}

async fn debezium(shop: &Shop, tuning: &[&str]) -> Result<Command> {
    static INSTALLED: OnceCell<String> = OnceCell::const_new();
    let scripts = repository().join("tests/bench/debezium");
    INSTALLED.get_or_try_init(|| output(Command::new(scripts.join("install.sh")))).await?;

    let database = shop.database.name();
    let collections: Vec<_> = shop.collections.iter().map(|name| format!("{database}.{name}")).collect();
    let start = u64::from(shop.start.time) << 32 | u64::from(shop.start.increment);
    let mut command = Command::new(scripts.join("run.sh"));
    command
        .args([&shop.rabbit_uri, EXCHANGE, "offset.storage.file.filename=offsets"])
        .arg(format!("mongodb.connection.string={}", shop.mongo_uri))
        .arg(format!("capture.target={database}"))
        .arg(format!("collection.include.list={}", collections.join(",")))
        .arg(format!("capture.start.op.time={start}"))
        .args(tuning);
    Ok(command)
}

fn bare(shop: &Shop, job: &[&str]) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(job)
        .args([&shop.mongo_uri, shop.database.name()])
        .args([shop.start.time.to_string(), shop.start.increment.to_string()])
        .args(&shop.collections);
    Ok(command)
}
