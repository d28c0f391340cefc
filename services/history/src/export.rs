//! Entries as a file, a batch at a time.

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use lastevent::Error;
use lastevent::bson::doc;
use lastevent::mongo::Raw;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::history::{Failure, History, Result};
use crate::question::{Filter, Order};
use crate::search::Walk;
use crate::spreadsheet;

const BATCH: usize = 2000;
/// Rendering costs more than reading, so several chunks are rendered at once.
const ENTRIES_PER_CHUNK: usize = 250;
const CHUNKS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Format {
    /// One entry a line, as JSON
    #[default]
    Jsonl,
    /// One row for each changed field, for a spreadsheet
    Csv,
    /// The whole trail as stored, which `lastevent verify` checks offline
    Sealed,
}

impl History {
    /// The matching entries, oldest first, as the chunks of a file. Memory does not grow with their number.
    pub async fn export(&self, filter: &Filter, format: Format) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let batches = if *filter == Filter::default() {
            self.trail.scan(0, doc! {}).map_err(Failure::from).boxed()
        } else if format == Format::Sealed {
            return Err(Failure::Invalid("a sealed export is the whole chain, and takes no filters".into()));
        } else {
            let walk = Walk::new(self, filter, Order::Asc).await?;
            stream::try_unfold(walk, async |mut walk| {
                let mut batch = walk.next(BATCH).await?;
                let is_end = batch.is_empty();
                batch.retain(|stored| walk.accepts(stored));
                Ok((!is_end).then_some((batch, walk)))
            })
            .boxed()
        };
        let history = self.clone();
        let chunks = batches.map_ok(|batch: Vec<Raw>| {
            stream::iter(batch.chunks(ENTRIES_PER_CHUNK).map(|chunk| Ok(chunk.to_vec())).collect::<Vec<Result<_>>>())
        });
        let rendered = chunks.try_flatten().map_ok(move |chunk| {
            let history = history.clone();
            tokio::spawn(async move { history.render(&chunk, format) }).map(|done| done.map_err(Error::retry)?)
        });
        let header = (format == Format::Csv).then(|| Ok(spreadsheet::HEADER.into()));
        Ok(stream::iter(header).chain(rendered.try_buffered(CHUNKS_AT_ONCE)).boxed())
    }

    fn render(&self, entries: &[Raw], format: Format) -> Result<Vec<u8>> {
        let mut out = Vec::with_capacity(entries.iter().map(|stored| stored.as_bytes().len()).sum::<usize>() * 5 / 4);
        match format {
            Format::Jsonl => {
                for stored in entries {
                    self.record(stored)?.write_json(&mut out);
                    out.push(b'\n');
                }
            }
            Format::Csv => {
                let records = entries.iter().map(|stored| self.record(stored)).collect::<Result<Vec<_>>>()?;
                spreadsheet::write_rows(&mut out, &records, self.json());
            }
            Format::Sealed => entries.iter().for_each(|stored| lastevent_auditor::export::write_line(&mut out, stored)),
        }
        Ok(out)
    }
}
