//! Entries as CSV that a spreadsheet shows as it is, and never runs.

use std::borrow::Cow;

use csv::{QuoteStyle, Terminator, WriterBuilder};
use lastevent::core::Json;
use lastevent::core::raw::Value;
use lastevent::{Operation, Time};

use crate::record::Record;

/// With a byte order mark, without which Excel does not read UTF-8.
pub(crate) const HEADER: &str = "\u{feff}position,recordedOn,effectiveOn,entityId,version,operation,type,actor,\
    commandId,corrects,change,path,old,new,reason,event\r\n";

/// Excel breaks the row at a cell of more than 32,767 UTF-16 units, which is never more than its bytes.
const MAX_CELL_BYTES: usize = 32_000;
/// A longer reason is only in an entry's first row, so that the file grows no faster than the trail.
const MAX_REPEATED_BYTES: usize = 1000;
/// Spreadsheets show a longer number rounded, or with an exponent.
const MAX_DIGITS: usize = 11;
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Appends one row for each change of each record, and one for a record without any.
pub(crate) fn write_rows(out: &mut Vec<u8>, records: &[Record], json: Json) {
    // All quoted, so that a program that splits at semicolons finds no cell of its own in the text.
    let mut csv = WriterBuilder::new().quote_style(QuoteStyle::Always).terminator(Terminator::CRLF).from_writer(out);
    let text = |value: Option<Value<'_>>| value.map_or_default(|value| json.text(value));
    for record in records {
        let event = &record.entry.event;
        let header = [
            record.entry.position.to_string(),
            Time(event.recorded_on).to_string(),
            Time(event.effective_on).to_string(),
            record.subject().unwrap_or_default(),
            event.version.map_or_default(|version| version.to_string()),
            event.operation.as_str().into(),
            event.event_type.clone(),
            event.actor.clone().unwrap_or_default(),
            event.command_id.clone().unwrap_or_default(),
            event.corrects.clone().unwrap_or_default(),
        ];
        let header = header.each_ref().map(|text| cell(text));
        let changes =
            event.changes.iter().map(|change| (change.op.as_str(), change.path.into(), change.old, change.value));
        let corrected = event.corrected.iter().flat_map(|fields| fields.value().fields()).map(|field| {
            let mut path = String::new();
            lastevent::core::paths::push_key(&mut path, field.key);
            ("correct", Cow::from(path), None, Some(field.value))
        });
        let mut rows = changes.chain(corrected).peekable();
        let state = event.state.as_deref().map(Value::from);
        let whole = rows.peek().is_none().then(|| match event.operation {
            _ if record.entry.is_erased() => ("erased", "".into(), None, None),
            Operation::Delete => ("remove", "".into(), state, None),
            Operation::Baseline => ("", "".into(), None, state),
            _ => ("", "".into(), None, None),
        });
        let (mut reason, mut data) = (event.reason.as_deref().unwrap_or_default(), event.data.as_ref());
        for (change, path, old, new) in rows.chain(whole) {
            let (old, new, data) = (text(old), text(new), text(data.take().map(|data| data.value())));
            let rest = [change, &path, &old, &new, reason, &data].map(cell);
            csv.write_record(header.iter().chain(&rest).map(|cell| cell.as_bytes()))
                .expect("rows of one length fit into memory");
            reason = if reason.len() > MAX_REPEATED_BYTES { "" } else { reason };
        }
    }
}

/// The text, behind an apostrophe if a spreadsheet would run it or change it.
fn cell(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    if text.len() > MAX_CELL_BYTES {
        let end = text.floor_char_boundary(MAX_CELL_BYTES);
        text = format!("{}… [{} more bytes in the JSON Lines export]", &text[..end], text.len() - end).into();
    }
    let is_formula =
        text.starts_with(|first: char| "=+-@'＝＋－＠".contains(first) || first.is_whitespace() || first.is_control());
    if (is_formula || looks_numeric(&text)) && !is_exact_number(&text) { format!("'{text}").into() } else { text }
}

/// Whether a spreadsheet might read it as a number, a date or a time.
fn looks_numeric(text: &str) -> bool {
    let letters = || text.chars().filter(|letter| letter.is_alphabetic());
    let names_month = || text.len() <= 20 && MONTHS.iter().any(|month| text.to_ascii_lowercase().contains(month));
    text.contains(|letter: char| letter.is_ascii_digit())
        && (letters().all(|letter| "eEaApPmM".contains(letter)) && !text.starts_with(['/', '{', '[']) || names_month())
}

/// Whether it is a number that a spreadsheet shows with the same digits.
fn is_exact_number(text: &str) -> bool {
    let unsigned = text.trim_prefix('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "1"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    is_digits(whole)
        && is_digits(fraction)
        && (whole == "0" || !whole.starts_with('0'))
        && !fraction.ends_with('0')
        && unsigned.len() <= MAX_DIGITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_spreadsheet_would_alter_is_marked_as_text() {
        for kept in
            ["", "Graz", "c-1", "0", "-12", "2.5", "1 Main Street", "2027-01-02T10:00:00.000Z", "/tags/0", "[1]"]
        {
            assert_eq!(cell(kept), kept);
        }
        let formulas = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", " =1", "'quoted"];
        for marked in formulas.iter().chain(&["007", "2.50", "1e5", "1-2", "9:30 pm", "MARCH1", "1234567890123456789"])
        {
            assert_eq!(cell(marked), format!("'{marked}"));
        }
    }

    #[test]
    fn a_long_cell_is_cut_and_says_so() {
        let long = "é".repeat(20_000);
        assert!(cell(&long).ends_with("é… [8000 more bytes in the JSON Lines export]"));
    }
}
