//! A part of the feed as an Atom document, with the archive links of RFC 5005.

use atom_syndication::extension::Extension;
use atom_syndication::{Category, Content, Entry, Feed, FixedDateTime, Link, Person};
use lastevent::Time;
use lastevent::config::Collection;
use lastevent::core::cloudevent::qualified_type;

use crate::record::Record;

pub(crate) const CONTENT_TYPE: &str = "application/atom+xml";
const HISTORY_NAMESPACE: &str = "http://purl.org/syndication/history/1.0";

/// `links` are pairs of a relation and an address.
pub(crate) fn document(
    collection: &Collection,
    records: &[Record],
    links: &[(&str, String)],
    is_archive: bool,
) -> Vec<u8> {
    let entries: Vec<_> = records.iter().rev().map(|record| entry(collection, record)).collect();
    let source: Vec<_> = collection.rules.source.split('/').map(crate::http::segment).collect();
    let mut feed = Feed {
        id: format!("urn:lastevent:feed{}", source.join(":")),
        title: xml_text(&format!("Changes to {}", collection.name)).into(),
        updated: entries.iter().map(|entry| entry.updated).max().unwrap_or_default(),
        authors: vec![person("lastevent")],
        links: links
            .iter()
            .map(|(rel, href)| Link { rel: (*rel).into(), href: href.clone(), ..Link::default() })
            .collect(),
        entries,
        ..Feed::default()
    };
    if is_archive {
        let archive = Extension { name: "fh:archive".into(), ..Extension::default() };
        feed.namespaces.insert("fh".into(), HISTORY_NAMESPACE.into());
        feed.extensions.insert("fh".into(), [("archive".into(), vec![archive])].into());
    }
    feed.write_to(Vec::new()).expect("text always serializes into memory")
}

fn entry(collection: &Collection, record: &Record) -> Entry {
    let (event, mut json) = (&record.entry.event, Vec::new());
    record.write_json(&mut json);
    // JSON escapes all else that XML cannot hold.
    let json = String::from_utf8_lossy(&json).replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff");
    let event_type = xml_text(&qualified_type(event, &collection.rules));
    Entry {
        id: event.id.urn().to_string(),
        title: record.subject().map_or(event_type.clone(), |id| format!("{event_type} {}", xml_text(&id))).into(),
        updated: Time(event.recorded_on).to_string().parse::<FixedDateTime>().unwrap_or_default(),
        authors: event.actor.as_deref().map(person).into_iter().collect(),
        categories: vec![Category { term: event_type, ..Category::default() }],
        content: Some(Content { value: Some(json), content_type: Some("text".into()), ..Content::default() }),
        ..Entry::default()
    }
}

fn person(name: &str) -> Person {
    Person { name: xml_text(name), ..Person::default() }
}

/// XML has no way to write most control characters.
fn xml_text(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
