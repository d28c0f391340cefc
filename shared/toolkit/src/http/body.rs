//! Reading a command's input from a request body.

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Problem;

pub(super) const DEFAULT_MAX_BYTES: usize = 4 << 20;

/// Leaves room, under MongoDB's 100 levels, for the entity and the event around the input.
const MAX_DEPTH: usize = 64;

pub(super) async fn read<I: DeserializeOwned>(headers: &HeaderMap, body: Body, max_bytes: usize) -> Result<I, Problem> {
    let too_large = |_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too-large",
            format!("the body was cut off, or is over {max_bytes} bytes"),
        )
    };
    let bytes = axum::body::to_bytes(body, max_bytes).await.map_err(too_large)?;
    if bytes.is_empty() {
        // For a command that takes nothing, or only optional fields.
        return serde_json::from_value(Value::Null).or_else(|_| typed(Value::Object(Default::default())));
    }
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "not-json",
            "send JSON with `Content-Type: application/json`",
        ));
    }
    let json = serde_json::from_slice(bytes.trim_prefix("\u{feff}".as_bytes())).map_err(|error| {
        Problem::bad_request(format!("the body is not UTF-8 JSON of at most {MAX_DEPTH} levels: {error}"))
    })?;
    if depth(&json) > MAX_DEPTH {
        return Err(Problem::bad_request(format!("the body is nested more than {MAX_DEPTH} levels deep")));
    }
    typed(json)
}

/// Unknown fields are refused: a mistyped optional one would otherwise be lost without a word.
fn typed<I: DeserializeOwned>(json: Value) -> Result<I, Problem> {
    let mut unknown = None;
    let mut note_unknown = |path: serde_ignored::Path<'_>| _ = unknown.get_or_insert_with(|| path.to_string());
    let input = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(json, &mut note_unknown));
    match unknown {
        Some(field) => {
            Err(Problem::bad_request(format!("this command has no field {field}: see /openapi.json for those it has")))
        }
        None => input.map_err(Problem::bad_request),
    }
}

fn depth(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
