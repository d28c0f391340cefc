//! How many entries were recorded when.

use lastevent::bson::DateTime;
use lastevent::core::raw::Value;
use lastevent::{Event, Time};
use schemars::JsonSchema;
use serde::Serialize;

use crate::history::{Failure, History, Result, recorded_on};
use crate::question::{Filter, Order};
use crate::search::Walk;

const MAX_BUCKETS: usize = 500;
const MAX_CANDIDATES: usize = 100_000;
const MAX_READ_BYTES: usize = 256 << 20;

/// Round widths in seconds, up to half a day. Wider buckets are whole days.
const WIDTHS: [i64; 14] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200];
/// For a burst that is over within seconds.
const SHORT_WIDTHS_MS: [i64; 6] = [10, 20, 50, 100, 200, 500];
const DAY_MS: i64 = 86_400_000;

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub bucket_ms: i64,
    pub total: usize,
    /// False if older entries match too, and were not counted.
    pub complete: bool,
    pub buckets: Vec<Bucket>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Bucket {
    pub start: Time,
    pub count: u32,
    pub unattributed: u32,
    pub gaps: u32,
}

impl History {
    /// Counts the newest matching entries in at most `buckets` equal spans of time.
    pub async fn activity(&self, filter: &Filter, buckets: usize) -> Result<Activity> {
        if !(1..=MAX_BUCKETS).contains(&buckets) {
            return Err(Failure::Invalid(format!("buckets must be from 1 to {MAX_BUCKETS}")));
        }
        let mut walk = Walk::new(self, filter, Order::Desc).await?.keeping(&["type", "operation"]);
        let (mut seen, mut candidates, mut bytes) = (Vec::new(), 0, 0);
        let complete = loop {
            let batch = walk.next((MAX_CANDIDATES - candidates).clamp(1, 20_000)).await?;
            if batch.is_empty() || candidates >= MAX_CANDIDATES || bytes > MAX_READ_BYTES {
                break batch.is_empty();
            }
            candidates += batch.len();
            bytes += batch.iter().map(|stored| stored.as_bytes().len()).sum::<usize>();
            seen.extend(batch.iter().filter(|stored| walk.accepts(stored)).map(|stored| {
                let is = |key, text| stored.value().get(key).and_then(Value::as_str) == Some(text);
                (recorded_on(stored).timestamp_millis(), is("type", Event::UNATTRIBUTED), is("operation", "gap"))
            }));
        };
        let times = || seen.iter().map(|(time, ..)| *time);
        let first = filter.from.filter(|_| complete).map(|from| from.0.timestamp_millis()).or(times().min());
        let last = filter.to.map(|to| to.0.timestamp_millis() - 1).or(times().max());
        let mut activity = Activity { bucket_ms: 1000, total: seen.len(), complete, buckets: Vec::new() };
        let Some((first, last)) = first.zip(last).filter(|(first, last)| first <= last) else { return Ok(activity) };

        let (start, width) = layout(first, last, buckets as i64);
        let empty = |start| Bucket { start: Time(DateTime::from_millis(start)), count: 0, unattributed: 0, gaps: 0 };
        activity.bucket_ms = width;
        activity.buckets = (0..=(last - start) / width).map(|index| empty(start + index * width)).collect();
        for (time, is_unattributed, is_gap) in seen {
            let bucket = &mut activity.buckets[((time - start) / width) as usize];
            bucket.count += 1;
            bucket.unattributed += u32::from(is_unattributed);
            bucket.gaps += u32::from(is_gap);
        }
        Ok(activity)
    }
}

/// The start and the narrowest round width with which `buckets` cover the times.
fn layout(first: i64, last: i64, buckets: i64) -> (i64, i64) {
    let widths = SHORT_WIDTHS_MS.into_iter().chain(WIDTHS.map(|seconds| seconds * 1000));
    let aligned = widths.map(|width| (first - first.rem_euclid(width), width));
    let midnight = first - first.rem_euclid(DAY_MS);
    let in_days = (midnight, ((last - midnight) / DAY_MS / buckets + 1) * DAY_MS);
    { aligned }.find(|(start, width)| (last - start) / width < buckets).unwrap_or(in_days)
}
