//! Inflicts a fault, and waits until its target is back.

use std::time::Duration;

use anyhow::{Result, ensure};
use bson::{Document, doc};
use lastevent_stack::{Mongo, Process, wait_for};
use tokio::time::{sleep, timeout};

use crate::plan::{Fault, Kind, Target};
use crate::system::{MEMBERS, Replica, System};

/// How many commands a fail point spoils.
const FAILURES: i32 = 6;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(2);
const WRITE_CONCERN_FAILED: i32 = 64;

pub async fn inflict(system: &System<'_>, fault: &Fault) -> Result<()> {
    let rabbit = system.world.rabbit;
    match (fault.target, fault.kind) {
        (Target::Replica(index), _) => return on_replica(&system.replicas[index], fault).await,
        (Target::ReplicaSet, _) => return on_replica_set(system.mongo, fault).await,
        (Target::FailPoint, _) => return on_commands(system.mongo, fault).await,
        (Target::Broker, Kind::FreezeBroker) => freeze(&[rabbit.process()], fault.lasts).await,
        (Target::Broker, _) => {
            rabbit.kill();
            sleep(fault.lasts).await;
            rabbit.restart().await?;
        }
        (Target::BrokerLink, _) => {
            // Silence first, so that messages and confirms are in flight when the cut comes.
            system.broker_link.blackhole();
            sleep(fault.lasts).await;
            system.broker_link.cut();
            system.broker_link.heal();
        }
    }
    Ok(())
}

async fn on_replica(replica: &Replica, fault: &Fault) -> Result<()> {
    let Replica { name, process } = replica;
    replica.ensure_running()?;
    match fault.kind {
        Kind::Kill => process.kill(),
        Kind::Terminate => {
            let status = process.terminate().await?;
            ensure!(status.success(), "{name} answered SIGTERM with {status}");
        }
        _ => {
            freeze(&[process], fault.lasts).await;
            return Ok(());
        }
    }
    sleep(fault.lasts).await;
    process.restart()?;
    let is_ready = async || process.admin("/readyz").await.filter(|(status, _)| *status == 200);
    process.wait_for("readiness", is_ready).await.map(drop)
}

async fn on_replica_set(mongo: &Mongo, fault: &Fault) -> Result<()> {
    let primary = mongo.primary().await?;
    let secondaries = [1, 2].map(|offset| (primary + offset) % MEMBERS);
    match fault.kind {
        Kind::StepDown => _ = mongo.step_down().await?,
        Kind::FreezePrimary => freeze(&[mongo.member(primary)], fault.lasts).await,
        Kind::LoseMajority => freeze(&secondaries.map(|member| mongo.member(member)), fault.lasts).await,
        kind => {
            let victim = if kind == Kind::KillPrimary { primary } else { secondaries[0] };
            mongo.member(victim).kill();
            sleep(fault.lasts).await;
            mongo.restart(victim).await?;
        }
    }
    mongo.primary().await.map(drop)
}

async fn on_commands(mongo: &Mongo, fault: &Fault) -> Result<()> {
    let mut data = if fault.kind == Kind::CutMongo {
        let commands = ["getMore", "aggregate", "find", "insert", "update", "findAndModify", "commitTransaction"];
        doc! { "failCommands": commands.to_vec(), "closeConnection": true }
    } else {
        let error = doc! { "code": WRITE_CONCERN_FAILED, "errmsg": "waiting for replication timed out" };
        doc! { "failCommands": ["insert", "findAndModify", "commitTransaction"], "writeConcernError": error }
    };
    data.insert("appName", "lastevent");
    let fail_point = doc! { "configureFailPoint": "failCommand", "mode": { "times": FAILURES }, "data": data };
    wait_for("the primary to take a fail point", async || on_primary(mongo, fail_point.clone()).await.ok()).await?;
    sleep(fault.lasts).await;
    Ok(())
}

async fn on_primary(mongo: &Mongo, command: Document) -> Result<Document> {
    let admin = mongo.member_client(mongo.primary().await?).await?.database("admin");
    Ok(timeout(COMMAND_TIMEOUT, admin.run_command(command)).await??)
}

async fn freeze(processes: &[&Process], lasts: Duration) {
    processes.iter().for_each(|process| process.freeze());
    sleep(lasts).await;
    processes.iter().for_each(|process| process.thaw());
}
