//! A run's figures, as Markdown.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use lastevent_tests::oracle::{Evidence, Ledger, Verdict};

use crate::plan::{Fault, MIX};

pub struct Report<'a> {
    pub seed: u64,
    pub plan: &'a [Fault],
    pub ledger: &'a Ledger,
    pub evidence: &'a Evidence,
    pub verdict: &'a Verdict,
    pub under_load: Duration,
    pub total: Duration,
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, plan, ledger, evidence, verdict, .. } = self;
        let (under_load, total) = (self.under_load.as_secs(), self.total.as_secs());
        writeln!(f, "Seed {seed}: {under_load} s of load and faults, {total} s until the verdict.\n")?;

        writeln!(f, "| Fault | Count |\n|---|--:|")?;
        for (kind, _, name) in MIX {
            writeln!(f, "| {name} | {} |", plan.iter().filter(|fault| fault.kind == kind).count())?;
        }
        writeln!(f, "| **All** | **{}** |\n", plan.len())?;

        let applied = ledger.commands.iter().filter(|sent| !sent.answer.events.is_empty()).count();
        let direct = ledger.direct_writes.iter().filter(|write| write.took_effect == Some(true)).count();
        let distinct = evidence.messages.iter().map(|message| &message.id).collect::<HashSet<_>>().len();
        let effects = evidence.effects.iter();
        let consumed =
            effects.clone().flat_map(|effects| effects.activity.values()).map(|(events, _)| *events as usize);
        let vouchers = effects.flat_map(|effects| effects.vouchers.values());
        writeln!(f, "| Outcome | Count |\n|---|--:|")?;
        for (name, count) in [
            ("Commands acknowledged with events", applied),
            ("Commands refused or without effect", ledger.commands.len() - applied),
            ("Attempts repeated with the same key", ledger.retries),
            ("Repeats answered with the first result", ledger.replays),
            ("Acknowledged writes that skipped the service", direct),
            ("Trail entries", evidence.trail.len()),
            ("Distinct events in the queue", distinct),
            ("Repeated deliveries", evidence.messages.len() - distinct),
            ("Events that the consumer counted", consumed.sum()),
            ("Vouchers that it issued", vouchers.sum()),
            ("Live documents", evidence.live.len()),
        ] {
            writeln!(f, "| {name} | {count} |")?;
        }
        write!(f, "| **Violations** | **{}** |\n\n{verdict}", verdict.count())
    }
}
