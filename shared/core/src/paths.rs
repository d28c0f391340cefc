//! JSON Pointers (RFC 6901), and patterns of them in which `*` stands for any one key or index.

use crate::raw::Value;

/// A path in the configuration that cannot be used, with the way to mend it.
#[derive(Debug, thiserror::Error)]
#[error("the path {path:?} {problem}")]
pub struct InvalidPath {
    pub(crate) path: String,
    pub(crate) problem: &'static str,
}

/// Appends one key to a pointer.
pub fn push_key(pointer: &mut String, key: &[u8]) {
    pointer.push('/');
    let key = String::from_utf8_lossy(key);
    if key.contains(['~', '/']) {
        pointer.push_str(&key.replace('~', "~0").replace('/', "~1"));
    } else {
        pointer.push_str(&key);
    }
}

/// The keys of a pointer, unescaped.
pub fn keys(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"))
}

/// The pointers that lead to `pointer`, shortest first: `/a` and `/a/b` for `/a/b/c`.
pub fn ancestors(pointer: &str) -> impl Iterator<Item = &str> {
    pointer.match_indices('/').skip(1).map(|(end, _)| &pointer[..end])
}

pub(crate) type Pattern = Vec<String>;

pub(crate) fn parse_pattern(path: &str) -> Result<Pattern, InvalidPath> {
    let problem = if !path.starts_with('/') {
        "is not a JSON Pointer: start it with / and separate keys with /, as in \"/address/city\""
    } else if path.ends_with('/') || path.contains("//") || path.trim() != path {
        "has an empty key or a trailing space: write it like \"/address/city\" or \"/cards/*/number\""
    } else if keys(path).any(|key| key != "*" && key.contains('*')) {
        "has * inside a key: * stands for one whole key or index, as in \"/cards/*/number\""
    } else {
        return Ok(keys(path).collect());
    };
    Err(InvalidPath { path: path.into(), problem })
}

/// What is left to match of some patterns, at one place in a document.
#[derive(Clone, Default)]
pub(crate) struct Scope<'a>(Vec<&'a [String]>);

impl<'a> Scope<'a> {
    pub fn root(patterns: &'a [Pattern]) -> Self {
        Self(patterns.iter().map(Vec::as_slice).collect())
    }

    pub fn child(&self, key: &[u8]) -> Self {
        let rests = self.0.iter().filter_map(|pattern| match pattern.split_first() {
            None => Some(*pattern),
            Some((first, rest)) => (first == "*" || first.as_bytes() == key).then_some(rest),
        });
        Self(rests.collect())
    }

    /// No pattern reaches this place or anything below it.
    pub fn is_outside(&self) -> bool {
        self.0.is_empty()
    }

    /// A whole pattern has matched, here or above.
    pub fn is_matched(&self) -> bool {
        self.0.iter().any(|rest| rest.is_empty())
    }

    /// Whether the patterns can go on inside `value`. Only `*` enters an array, since items move.
    pub fn fits(&self, value: Value<'_>) -> bool {
        value.is_document() || value.is_array() && self.0.iter().all(|rest| rest.first().is_some_and(|key| key == "*"))
    }
}
