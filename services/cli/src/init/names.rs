//! What a field's name suggests.

use lastevent::core::raw::Value;

/// A field of the stamp, and what writers call it.
pub struct StampField {
    /// Its key under `stamp` in the config.
    pub key: &'static str,
    /// In the form of [`plain`], the likeliest first.
    names: &'static [&'static str],
    fits: fn(Value<'_>) -> bool,
}

pub const LAST_EVENT: StampField = StampField {
    key: "last_event",
    names: &["lastevent", "lastevents", "latestevent", "lastdomainevent"],
    fits: |value| value.is_container() || is_type(value),
};

pub const BESIDE_LAST_EVENT: [StampField; 3] = [
    StampField { key: "version", names: &["version", "revision"], fits: |value| value.as_integer().is_some() },
    StampField {
        key: "last_modified_on",
        names: &[
            "lastmodifiedon",
            "lastmodifiedat",
            "lastmodified",
            "modifiedon",
            "modifiedat",
            "updatedon",
            "updatedat",
        ],
        fits: |value| !value.is_null(),
    },
    StampField { key: "last_modified_by", names: &["lastmodifiedby", "modifiedby", "updatedby"], fits: |_| true },
];

pub const TYPE: StampField = StampField {
    key: "type",
    // `_t` is .NET's, `_class` is Spring's. Beside them, `Type` is event data.
    names: &["t", "type", "eventtype", "eventname", "class", "kind", "name"],
    fits: |value| value.is_array() || is_type(value),
};
pub const DATA: StampField = StampField { key: "data", names: &["data", "payload"], fits: |value| value.is_document() };
pub const COMMAND_ID: StampField = StampField { key: "command_id", names: &["commandid"], fits: |_| true };

impl StampField {
    /// Its name and value in a document.
    pub fn find<'a>(&self, document: Value<'a>) -> Option<(String, Value<'a>)> {
        let matches = document.fields().filter(|field| (self.fits)(field.value)).filter_map(|field| {
            let name = String::from_utf8_lossy(field.key).into_owned();
            let plain = plain(&name);
            Some((self.names.iter().position(|known| *known == plain)?, name, field.value))
        });
        matches.min_by_key(|(rank, ..)| *rank).map(|(_, name, value)| (name, value))
    }
}

fn is_type(value: Value<'_>) -> bool {
    value.as_text().is_some() || value.as_integer().is_some()
}

/// Whether the field `name`, somewhere under the pointer `parent`, is named like a secret.
pub fn looks_secret(parent: &str, name: &str) -> bool {
    const PARTS: [&str; 11] = [
        "password",
        "passwd",
        "passphrase",
        "credential",
        "apikey",
        "privatekey",
        "accesskey",
        "cardnumber",
        "securitystamp",
        "recoverycode",
        "socialsecurity",
    ];
    // These are also parts of harmless words: secretary, shipping, basalt.
    const WORDS: [&str; 14] = [
        "secret", "secrets", "token", "tokens", "pwd", "salt", "pin", "otp", "totp", "ssn", "cvv", "cvc", "iban", "pan",
    ];
    let plain = plain(name);
    PARTS.iter().any(|part| plain.contains(part))
        || words(name).iter().any(|word| WORDS.contains(&word.as_str()))
        || plain == "number" && words(parent).iter().any(|word| word == "card" || word == "cards")
}

/// `last_event` and `LastEvent` both give `lastevent`.
fn plain(name: &str) -> String {
    words(name).concat()
}

fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for letter in name.chars() {
        if follows_lowercase && letter.is_uppercase() {
            spaced.push(' ');
        }
        follows_lowercase = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
