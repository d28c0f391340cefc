//! `lastevent erase` and `prune`.

use std::time::Duration;

use lastevent::{Result, Time};
use lastevent_auditor::{self as auditor, Erased, Erasure, Order, Pruned, SigningKey};

use crate::proof::{Evidence, audited, progress_bar};
use crate::{Context, output};

#[derive(clap::Args)]
struct Asker {
    /// Who asks, for the record
    #[arg(long, value_name = "NAME", env = "USER", default_value = "operator")]
    actor: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Erase {
    collection: String,
    /// The entity's id, as for `history`
    #[arg(allow_negative_numbers = true)]
    id: String,
    /// Why. It stays in the trail for good, so keep personal data out of it
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Erase even an entity that still exists, or one of which the trail has no entry
    #[arg(long)]
    force: bool,
    /// How long to wait for the workers to catch up
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u64,
    #[command(flatten)]
    asker: Asker,
}

impl Erase {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let (collection, key) = (audited(config, &self.collection)?, SigningKey::configured(&config.proof)?);
        let order = Order { actor: self.asker.actor, reason: Some(self.reason) };
        let erasure = Erasure { id: self.id, order, force: self.force, timeout: Duration::from_secs(self.timeout) };
        let erased = auditor::erase(database, collection, &erasure, key.as_ref()).await?;
        if self.asker.json {
            output::json(&erased);
            return Ok(());
        }
        let Erased { position, entries, overflow_chunks, parked_events, receipts, streams_told, .. } = erased;
        let (id, signed) = (output::printable(&erased.entity_id), if erased.signed { "signed" } else { "unsigned" });
        output::line(format!(
            "Erased {id}. The record is entry {position} ({signed}).\n\
             Entries: {entries}, overflow chunks: {overflow_chunks}, parked events: {parked_events}, \
             receipts: {receipts}, streams told: {streams_told}\nOut of reach:"
        ));
        let document = erased.still_exists.then_some(&"the document itself, which still exists");
        document.into_iter().chain(erased.out_of_reach).for_each(|place| output::line(format!("- {place}")));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Prune {
    collection: String,
    /// Drop what was recorded before this time, such as 2020-01-01T00:00:00Z
    #[arg(long, value_name = "TIME")]
    before: Time,
    /// Why, for the record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Only count what would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    evidence: Evidence,
    #[command(flatten)]
    asker: Asker,
}

impl Prune {
    pub async fn run(self, Context { config, database }: &Context) -> Result<()> {
        let (collection, key) = (audited(config, &self.collection)?, SigningKey::configured(&config.proof)?);
        let prune = auditor::Prune {
            before: self.before,
            order: Order { actor: self.asker.actor, reason: self.reason },
            checks: self.evidence.checks(&config.proof, Some(&self.collection), false)?,
            dry_run: self.dry_run,
        };
        let pruned = auditor::prune(database, collection, &prune, key.as_ref(), progress_bar()).await?;
        if self.asker.json {
            output::json(&pruned);
            return Ok(());
        }
        let Pruned { cut, removed, kept, anchor, held_back_by, .. } = pruned;
        let done = if self.dry_run { "to remove" } else { "removed" };
        output::line(format!("Entries {done}: {removed}"));
        if cut > 0 {
            output::line(format!("Entries kept up to position {cut}: {kept}"));
        }
        anchor.inspect(|anchor| output::line(format!("The anchor is entry {anchor}.")));
        for stream in held_back_by {
            output::line(format!("{stream} still needs later entries. Run its worker, or `lastevent forget` it."));
        }
        Ok(())
    }
}
