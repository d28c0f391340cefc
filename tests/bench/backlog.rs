//! Writes a seeded sequence of changes. Each has a serial number, counted from 0.

use anyhow::{Result, ensure};
use bson::{Document, doc};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::contender::Contender;
use crate::customer::Customers;
use crate::meter;
use crate::plan::Plan;
use crate::shop::{Servers, Shop};

const BATCH_BYTES: usize = 1_000_000;

/// Enough for the JVM to compile Debezium's hot paths.
pub const WARM_UP_EVENTS: usize = 200_000;

#[derive(Clone, Copy)]
pub struct Workload {
    /// How many changes are timed.
    pub events: usize,
    /// With the stamp, which alone takes nearly 200.
    pub document_bytes: usize,
    pub update_percent: usize,
    /// Once this many exist, every change is an update.
    pub entities: usize,
    pub collections: usize,
}

impl Workload {
    pub const STANDARD: Self =
        Self { events: 400_000, document_bytes: 1000, update_percent: 90, entities: usize::MAX, collections: 1 };
}

/// Changes that wait in the oplog, for any number of contenders and runs.
pub struct Backlog {
    pub shop: Shop,
    /// How many changes come before those that are timed.
    pub warm_up: usize,
    pub total: usize,
}

impl Backlog {
    pub async fn write(servers: &Servers, plan: &Plan, workload: Workload) -> Result<Self> {
        let warm_up = plan.scaled(WARM_UP_EVENTS.min(workload.events / 2));
        let total = warm_up + plan.scaled(workload.events);
        let shop = Shop::open(servers, workload.collections).await?;
        Writer::new(&shop, workload).write(total).await?;
        let bytes = shop.average_bytes(&shop.collections[0]).await?;
        eprintln!("  wrote {total} changes to documents of {bytes} bytes");
        Ok(Self { shop, warm_up, total })
    }

    /// Lets the audit worker record all of it.
    pub async fn audit(&self) -> Result<()> {
        let trail = self.shop.collection(&format!("{}_audit", self.shop.collections[0]));
        let auditor = Contender::Auditor.start(&self.shop).await?;
        meter::reach(&auditor.process, self.total, &async || Ok(trail.estimated_document_count().await?.try_into()?))
            .await?;
        auditor.process.terminate().await.map(drop)
    }
}

pub struct Writer<'a> {
    shop: &'a Shop,
    workload: Workload,
    customers: Customers,
    random: StdRng,
    entities: usize,
    written: usize,
}

/// One collection's share of a batch.
#[derive(Clone, Default)]
struct Statements {
    inserts: Vec<Document>,
    updates: Vec<Document>,
}

impl<'a> Writer<'a> {
    pub fn new(shop: &'a Shop, workload: Workload) -> Self {
        let customers = Customers::new(workload.document_bytes);
        Self { shop, workload, customers, random: StdRng::seed_from_u64(2), entities: 0, written: 0 }
    }

    /// Writes the next `count` changes: a statement each, many to a command.
    pub async fn write(&mut self, count: usize) -> Result<()> {
        let end = self.written + count;
        let batch_size = BATCH_BYTES.div_ceil(self.workload.document_bytes);
        while self.written < end {
            let batch = self.next_batch(batch_size.min(end - self.written));
            for (collection, statements) in self.shop.collections.iter().zip(batch) {
                self.execute("insert", collection, "documents", statements.inserts).await?;
                self.execute("update", collection, "updates", statements.updates).await?;
            }
        }
        Ok(())
    }

    fn next_batch(&mut self, size: usize) -> Vec<Statements> {
        let Workload { update_percent, entities, collections, .. } = self.workload;
        let mut batch = vec![Statements::default(); collections];
        for serial in self.written..self.written + size {
            let inserts_due = (serial * (100 - update_percent) / 100 + 1).min(entities);
            if self.entities < inserts_due {
                let entity = self.entities;
                batch[entity % collections].inserts.push(self.customers.register(entity, serial));
                self.entities += 1;
            } else {
                let entity = self.random.random_range(0..self.entities);
                batch[entity % collections].updates.push(self.customers.change(entity, serial));
            }
        }
        self.written += size;
        batch
    }

    async fn execute(&self, verb: &str, collection: &str, field: &str, statements: Vec<Document>) -> Result<()> {
        let count = statements.len();
        if count > 0 {
            let command = doc! { verb: collection, field: statements, "writeConcern": { "w": "majority" } };
            let reply = self.shop.database.run_command(command).await?;
            ensure!(usize::try_from(reply.get_i32("n")?)? == count, "an {verb} fell short: {reply}");
        }
        Ok(())
    }
}
