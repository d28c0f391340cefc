//! The export that can be verified offline: one line of JSON for each entry of a whole trail.
//!
//! A line holds the entry's fields as plain JSON, for people, and then `bson`: its bytes in base64,
//! which the seal covers. A line counts only if its readable part is exactly what those bytes give.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lastevent::bson::{RawDocument, RawDocumentBuf};
use lastevent::core::Json;
use lastevent::core::raw::Value;
use lastevent::{Error, Result};

const BYTES_KEY: &str = r#","bson":""#;

/// Far above what MongoDB's largest document gives.
const MAX_LINE_BYTES: u64 = 1 << 30;
const MAX_DEPTH: usize = 256;

/// Appends the line for a whole entry, as [`Trail::scan`](lastevent::Trail::scan) returns it.
///
/// `lastevent export` offers this as `--format sealed`, for all entries from position 0 in order,
/// and `lastevent verify --export` checks the result.
pub fn write_line(out: &mut Vec<u8>, entry: &RawDocument) {
    Json::default().write(out, entry.into());
    out.pop();
    out.extend(BYTES_KEY.as_bytes());
    out.extend(BASE64_STANDARD.encode(entry.as_bytes()).as_bytes());
    out.extend(b"\"}\n");
}

/// The entry in a line's `bson`.
pub(crate) fn entry_in(line: &str) -> Option<RawDocumentBuf> {
    fn is_within(value: Value<'_>, depth: usize) -> bool {
        value.items().all(|item| depth > 0 && is_within(item, depth - 1))
    }
    let (before, base64) = line.strip_suffix("\"}")?.rsplit_once('"')?;
    let base64 = before.ends_with(BYTES_KEY.trim_end_matches('"')).then_some(base64)?;
    let entry = RawDocumentBuf::from_bytes(BASE64_STANDARD.decode(base64).ok()?).ok()?;
    is_within((&entry).into(), MAX_DEPTH).then_some(entry)
}

/// Calls `visit` with each line that is not blank, and with the share of the file that is read.
pub(crate) fn for_each_line(path: &Path, mut visit: impl FnMut(&str, f64)) -> Result<()> {
    let metadata = std::fs::metadata(path).map_err(crate::unreadable(path))?;
    if !metadata.is_file() {
        return Err(Error::stop(
            format!("{} is not a file", path.display()),
            "Save the export first: it is read twice",
        ));
    }
    let mut file = BufReader::with_capacity(1 << 20, File::open(path).map_err(crate::unreadable(path))?);
    let (mut line, mut done) = (Vec::new(), 0);
    while (&mut file).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(crate::unreadable(path))? > 0 {
        done += line.len();
        let text = line.trim_prefix(crate::BYTE_ORDER_MARK).trim_ascii_end();
        if !text.is_empty() {
            visit(str::from_utf8(text).unwrap_or_default(), done as f64 / metadata.len() as f64);
        }
        line.clear();
    }
    Ok(())
}
