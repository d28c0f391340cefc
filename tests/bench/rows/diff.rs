//! The diff alone, beside converting both documents to JSON for `json_patch::diff`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use bson::{Bson, Document, RawDocumentBuf, doc};

use crate::plan::Plan;
use crate::report::Target::AtLeast;
use crate::report::{Figure, Results};

const OURS: &str = "lastevent";
const RIVAL: &str = "json-patch";
const CASE_MS: usize = 200;

/// A name, the two documents, and how many times faster we mean to be.
type Case = (&'static str, Document, Document, f64);

pub async fn run(plan: &Plan) -> Result<Results> {
    let (cases, duration) = (cases(), Duration::from_millis(plan.scaled(CASE_MS) as u64));
    let measure = |name| format!("diffs/s, {name}");
    let results = plan.alternate(&[OURS, RIVAL], async |contender, _| {
        let figures = cases.iter().map(|(name, before, after, _)| {
            let (before, after) = (RawDocumentBuf::try_from(before)?, RawDocumentBuf::try_from(after)?);
            let (started, mut count) = (Instant::now(), 0);
            while started.elapsed() < duration {
                if contender == OURS {
                    black_box(lastevent::core::diff(&before, &after));
                } else {
                    black_box(json_patch::diff(&serde_json::to_value(&before)?, &serde_json::to_value(&after)?));
                }
                count += 1;
            }
            Ok(Figure::new(measure(name), f64::from(count) / started.elapsed().as_secs_f64()))
        });
        figures.collect()
    });
    Ok(cases
        .iter()
        .fold(results.await?, |results, (name, .., times)| results.target(&measure(name), RIVAL, AtLeast(*times))))
}

fn cases() -> Vec<Case> {
    let line = |index: i32| doc! { "sku": format!("sku-{index:07}"), "quantity": index % 7, "price": 9.5, "note": "in stock, ships today" };
    let order = |lines: i32| doc! { "_id": 1, "status": "open", "address": { "city": "Sofia", "zip": "1000" }, "lines": (0..lines).map(line).collect::<Vec<_>>() };
    let numbers = || doc! { "lines": (0..50_000).collect::<Vec<_>>() };
    let case = |name, before: Document, times, edit: fn(&mut Vec<Bson>)| {
        let mut after = before.clone();
        after.insert("status", "paid");
        edit(after.get_array_mut("lines").expect("every case has lines"));
        (name, before, after, times)
    };
    let edit_one: fn(&mut Vec<Bson>) = |lines| {
        let middle = lines.len() / 2;
        lines[middle].as_document_mut().map(|line| line.insert("quantity", 99));
    };
    vec![
        case("1 KB", order(11), 5.0, edit_one),
        case("100 KB", order(1100), 5.0, edit_one),
        case("5 MB", order(55_000), 5.0, edit_one),
        case("50,000 numbers, one removed", numbers(), 5.0, |lines| _ = lines.remove(3)),
        case("50,000 numbers, reversed", numbers(), 1.0, |lines| lines.reverse()),
        case("50,000 numbers, both ends edited", numbers(), 1.0, |lines| lines.swap(0, 49_999)),
        case("50,000 numbers, all edited", numbers(), 1.0, |lines| lines.fill("sold".into())),
    ]
}
