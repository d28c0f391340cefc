//! Each event has changed the read model and the consumer's collections exactly once.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use mongodb::Database;
use serde_json::{Value, json};

use super::evidence::{read_all, settle};
use super::{Evidence, Verdict, Violation};

const SUMMARY_FIELDS: [&str; 6] = ["name", "email", "address", "creditLimit", "tier", "events"];

/// What `customers project` and `welcome` keep, by customer.
#[derive(Clone, Default)]
pub struct Effects {
    /// The customer's fields, and its events since it last registered.
    pub summaries: BTreeMap<String, Value>,
    /// How many events it has ever had, and the last one's sequence.
    pub activity: BTreeMap<String, (i64, String)>,
    pub vouchers: BTreeMap<String, usize>,
}

impl Effects {
    /// Waits until they match the trail, or stand still.
    pub async fn gather(database: &Database, evidence: &Evidence) -> Result<Self> {
        let (expected, mut stored) = (Self::expected(evidence), Self::default());
        settle(async || {
            stored = Self::read(database).await?;
            let mut verdict = Verdict::default();
            stored.compare(&expected, &mut verdict);
            let consumed: i64 = stored.activity.values().map(|(events, _)| events).sum();
            Ok((verdict.count() > 0).then_some(consumed as u64 + verdict.count() as u64))
        })
        .await;
        Ok(stored)
    }

    pub(super) fn check(&self, evidence: &Evidence, verdict: &mut Verdict) {
        self.compare(&Self::expected(evidence), verdict);
    }

    async fn read(database: &Database) -> Result<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let summaries = read_all(database, "customer_summaries", |stored| (text(&stored["_id"]), summary(&stored)));
        let activity = read_all(database, "customer_activity", |stored| {
            (text(&stored["_id"]), (stored["events"].as_i64().unwrap_or_default(), text(&stored["lastSequence"])))
        });
        let mut vouchers = BTreeMap::new();
        for customer in read_all(database, "vouchers", |stored| text(&stored["customerId"])).await? {
            *vouchers.entry(customer).or_default() += 1;
        }
        let (summaries, activity) = (summaries.await?.into_iter().collect(), activity.await?.into_iter().collect());
        Ok(Self { summaries, activity, vouchers })
    }

    fn expected(evidence: &Evidence) -> Self {
        let (mut expected, mut since_insert) = (Self::default(), BTreeMap::<_, i64>::new());
        for (_, entry) in &evidence.trail {
            let (events, last) = expected.activity.entry(entry.entity.clone()).or_default();
            (*events, *last) = (*events + 1, entry.sequence.clone());
            if entry.operation == "insert" {
                *expected.vouchers.entry(entry.entity.clone()).or_default() += 1;
                since_insert.remove(&entry.entity);
            }
            *since_insert.entry(&entry.entity).or_default() += 1;
        }
        for (id, live) in &evidence.live {
            let mut summary = summary(live);
            summary["events"] = json!(since_insert.get(id));
            expected.summaries.insert(id.clone(), summary);
        }
        expected
    }

    fn compare(&self, expected: &Self, verdict: &mut Verdict) {
        report_differences(&self.summaries, &expected.summaries, Violation::ReadModelDiffers, verdict);
        report_differences(&self.activity, &expected.activity, Violation::ConsumerCountDiffers, verdict);
        report_differences(&self.vouchers, &expected.vouchers, Violation::VouchersDiffer, verdict);
    }
}

fn summary(document: &Value) -> Value {
    SUMMARY_FIELDS.into_iter().map(|field| (field, document[field].clone())).collect()
}

fn report_differences<T: PartialEq + std::fmt::Debug>(
    stored: &BTreeMap<String, T>,
    expected: &BTreeMap<String, T>,
    violation: Violation,
    verdict: &mut Verdict,
) {
    for id in stored.keys().chain(expected.keys()).collect::<BTreeSet<_>>() {
        let (stored, expected) = (stored.get(id), expected.get(id));
        if stored != expected {
            verdict.add(violation, format!("{id} has {stored:?}, and should have {expected:?}"));
        }
    }
}
