//! What the faults hit: two replicas of each binary, and their servers.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use lastevent_stack::{Mongo, Proxy, Rabbit};
use lastevent_tests::oracle::{Evidence, Ledger};
use lastevent_tests::{Load, Running, World};

use crate::plan::{Fault, Target};

pub const MEMBERS: usize = 3;

pub struct System<'a> {
    pub replicas: Vec<Replica>,
    /// Of the command service's replicas.
    pub urls: Vec<String>,
    pub world: World<'a>,
    pub mongo: &'a Mongo,
    /// The binaries reach RabbitMQ through this.
    pub broker_link: Proxy,
}

pub struct Replica {
    pub name: String,
    pub process: Running,
}

impl<'a> System<'a> {
    pub async fn start(mongo: &'a Mongo, rabbit: &'a Rabbit) -> Result<Self> {
        let broker_link = Proxy::start(rabbit.port()).await?;
        let mut world = World::on(mongo, rabbit).await;
        world.rabbit_uri = rabbit.uri_via(&broker_link);
        // With two partitions, both publishers have work.
        world.configure(&format!("partitions = 2\n{}", Load::tokens()));
        // The oracle reads the queue only at the end, so the order that it sees is the broker's.
        world.queue("#").await;
        world.setup().await;

        let (mut replicas, mut urls) = (Vec::new(), Vec::new());
        for copy in 1..=2 {
            let ((service, url), [publisher, auditor], [projector, consumer]) =
                tokio::join!(world.serve("customers", &[]), world.start_workers(), world.start_followers());
            let roles = [
                ("customers", service),
                ("publish", publisher),
                ("audit", auditor),
                ("project", projector),
                ("welcome", consumer),
            ];
            replicas.extend(roles.map(|(role, process)| Replica { name: format!("{role}-{copy}"), process }));
            urls.push(url);
        }
        rabbit.save_queue_names().await?;
        Ok(Self { replicas, urls, world, mongo, broker_link })
    }

    pub async fn evidence(&self, ledger: &Ledger) -> Result<Evidence> {
        let (database, mut queue) = (&self.world.database, self.world.queue("#").await);
        Evidence::gather(database, &mut queue, ledger).await?.with_effects(database).await
    }

    pub fn describe(&self, fault: &Fault) -> String {
        match fault.target {
            Target::Replica(index) => format!("{}: {}", fault.kind.name(), self.replicas[index].name),
            _ => fault.kind.name().into(),
        }
    }

    pub fn save_logs(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let replicas = self.replicas.iter().map(|replica| (replica.name.clone(), &*replica.process));
        let members = (0..MEMBERS).map(|member| (format!("mongod-{member}"), self.mongo.member(member)));
        for (name, process) in replicas.chain(members).chain([("rabbitmq".into(), self.world.rabbit.process())]) {
            fs::write(folder.join(format!("{name}.log")), process.log())?;
        }
        Ok(())
    }
}

impl Replica {
    /// No outage of anything else may end a process.
    pub fn ensure_running(&self) -> Result<()> {
        match self.process.exit_status() {
            Some(status) => bail!("{} ended by itself ({status})", self.name),
            None => Ok(()),
        }
    }
}
