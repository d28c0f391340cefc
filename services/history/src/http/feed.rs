//! Routes for the feed, and the headers that make it cacheable.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lastevent::http::Problem;
use lastevent::trail::Tip;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::routes::{Route, Routes, parameters};
use super::{Answer, Audited, Read, Server, segment};
use crate::feed::{Mark, Part};
use crate::{Moment, Record, atom};

const MAX_WAIT_SECONDS: u64 = 60;
const POLL: Duration = Duration::from_millis(50);
const IMMUTABLE: &str = "private, max-age=31536000, immutable";
const REVALIDATE: &str = "private, no-cache";

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Format {
    #[default]
    Json,
    Atom,
}

#[derive(Deserialize, JsonSchema)]
struct Shape {
    /// json (the default) or atom
    format: Option<Format>,
    /// Whether entries carry their values; by default only for a collection that is not erasable
    values: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Start {
    /// Start after this position; 0 for everything
    #[schemars(with = "Option<String>")]
    after: Option<Mark>,
    /// Start with what was recorded at this time
    since: Option<Moment>,
    /// If there is nothing new, wait up to this many seconds (60 at most)
    wait: Option<u64>,
}

/// Take each of `pages`, then `items`, then go to `next`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FeedHead")]
struct Head<'a> {
    /// The position of the trail's last entry.
    position: i64,
    pages: Vec<String>,
    items: &'a [Record],
    next: String,
    /// The closed page before `items`.
    previous: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FeedPage")]
struct Closed<'a> {
    items: &'a [Record],
    next: String,
    previous: Option<String>,
}

/// A body, ready to be sent any number of times.
#[derive(Clone)]
pub(super) struct Rendered {
    pub body: Bytes,
    etag: String,
}

/// The trail's tip for those who wait, so that any number of them cost one read at a time.
#[derive(Default)]
pub(super) struct SharedTip(Mutex<Option<(Instant, Tip)>>);

/// One collection's feed in one format, with or without values.
struct View<'a> {
    read: &'a Read,
    format: Format,
    values: bool,
}

pub(super) fn add(routes: &mut Routes) {
    let feed = |mut route: Route| {
        route.response["content"][atom::CONTENT_TYPE] = json!({});
        route
    };
    let query = [parameters::<Start>(), parameters::<Shape>()].concat();
    let route = feed(routes.json::<Head>("/v1/{collection}/feed", "feed", "The feed's head", query));
    routes.add(route, head);
    let query = parameters::<Shape>();
    let route = feed(routes.json::<Closed>("/v1/{collection}/feed/{page}", "page", "A closed page", query));
    routes.add(route, page);
    let response = json!({ "description": "No body: lets a cache check that its caller may read the trail" });
    routes.add(
        Route { path: "/v1/{collection}/access", name: "access", query: Vec::new(), response },
        async |_: Read| (),
    );
}

async fn head(State(server): State<Arc<Server>>, headers: HeaderMap, read: Read) -> Answer<Response> {
    let (view, Start { after, since, wait }) = (View::new(&read)?, read.query()?);
    let wait = wait.unwrap_or(0);
    if wait > MAX_WAIT_SECONDS {
        return Err(Problem::bad_request(format!("wait must be at most {MAX_WAIT_SECONDS} seconds")));
    }
    let mut tip = read.history().trail.tip().await?;
    let after = match (after, since) {
        (None, None) => None,
        _ if view.format == Format::Atom => {
            return Err(Problem::bad_request("Atom takes no after or since: follow its prev-archive links"));
        }
        (Some(_), Some(_)) => return Err(Problem::bad_request("give after or since, not both")),
        (Some(after), None) => Some(after),
        (None, Some(time)) => Some(read.history().feed_mark_at(tip, time.0).await?),
    };
    let mut rendered = view.head(tip, after).await?;
    if wait > 0 && (after.is_some_and(|after| after.position == tip.position) || rendered.is_held(&headers)) {
        tokio::select! {
            moved = read.audited.tip_other_than(tip) => tip = moved?,
            () = tokio::time::sleep(Duration::from_secs(wait)) => {}
            () = server.shutdown.clone() => {}
        }
        rendered = view.head(tip, after).await?;
    }
    Ok(view.respond(rendered, REVALIDATE, &headers))
}

async fn page(State(server): State<Arc<Server>>, headers: HeaderMap, read: Read) -> Answer<Response> {
    let (view, end) = (View::new(&read)?, read.key.parse().map_err(Problem::bad_request)?);
    if view.values && read.history().collection.erasable {
        return Ok(view.respond(view.page(end).await?, REVALIDATE, &headers));
    }
    let address = view.page_address(end);
    let rendered = match server.closed_pages.get(&address) {
        Some(rendered) => rendered,
        None => {
            let rendered = view.page(end).await?;
            server.closed_pages.insert(address, rendered.clone());
            rendered
        }
    };
    Ok(view.respond(rendered, IMMUTABLE, &headers))
}

impl Audited {
    async fn tip_other_than(&self, seen: Tip) -> lastevent::Result<Tip> {
        let since = Instant::now();
        loop {
            tokio::time::sleep(POLL).await;
            let mut shared = self.tip.0.lock().await;
            let tip = match *shared {
                Some((read_at, tip)) if read_at > since && read_at.elapsed() < POLL => tip,
                _ => shared.insert((Instant::now(), self.history.trail.tip().await?)).1,
            };
            if tip != seen {
                return Ok(tip);
            }
        }
    }
}

impl Rendered {
    fn new(body: Vec<u8>) -> Self {
        Self {
            etag: format!("\"{}\"", const_hex::encode(&Sha256::digest(&body)[..16])),
            body: body.into_boxed_slice().into(),
        }
    }

    fn json(body: &impl Serialize) -> Self {
        Self::new(serde_json::to_vec(body).expect("entries always serialize into memory"))
    }

    /// Whether the caller says that it has this body. A proxy that compresses makes the tag weak.
    fn is_held(&self, request: &HeaderMap) -> bool {
        let tags = request.get_all(header::IF_NONE_MATCH).iter().filter_map(|tags| tags.to_str().ok());
        tags.flat_map(|tags| tags.split(','))
            .any(|tag| ["*", &self.etag].contains(&tag.trim().trim_start_matches("W/")))
    }
}

impl<'a> View<'a> {
    fn new(read: &'a Read) -> Answer<Self> {
        let Shape { format, values } = read.query()?;
        Ok(Self {
            read,
            format: format.unwrap_or_default(),
            values: values.unwrap_or(!read.history().collection.erasable),
        })
    }

    async fn head(&self, tip: Tip, after: Option<Mark>) -> Answer<Rendered> {
        let part = self.read.history().feed_head(tip, after, self.values).await?;
        if self.format == Format::Atom {
            return Ok(self.atom(&part, None));
        }
        Ok(Rendered::json(&Head {
            position: tip.position,
            pages: part.pages.iter().map(|end| self.page_address(*end)).collect(),
            items: &part.items,
            next: self.address("", Some(part.next)),
            previous: part.previous.map(|end| self.page_address(end)),
        }))
    }

    async fn page(&self, end: Mark) -> Answer<Rendered> {
        let part = self.read.history().feed_page(end, self.values).await?;
        if self.format == Format::Atom {
            return Ok(self.atom(&part, Some(end)));
        }
        let previous = part.previous.map(|end| self.page_address(end));
        Ok(Rendered::json(&Closed { items: &part.items, next: self.address("", Some(end)), previous }))
    }

    fn atom(&self, part: &Part, archive: Option<Mark>) -> Rendered {
        let current = self.address("", None);
        let mut links = match archive {
            Some(end) => vec![("self", self.page_address(end)), ("current", current)],
            None => vec![("self", current)],
        };
        links.extend(part.previous.map(|end| ("prev-archive", self.page_address(end))));
        Rendered::new(atom::document(&self.read.history().collection, &part.items, &links, archive.is_some()))
    }

    fn page_address(&self, end: Mark) -> String {
        self.address(&format!("/{end}"), None)
    }

    /// Relative to the server, so that a cached body holds nothing that one caller chose.
    fn address(&self, page: &str, after: Option<Mark>) -> String {
        let collection = &self.read.history().collection;
        let query = [
            after.map(|after| format!("after={after}")),
            (self.format == Format::Atom).then(|| "format=atom".into()),
            (self.values || !collection.erasable).then(|| format!("values={}", self.values)),
        ];
        let query = query.into_iter().flatten().collect::<Vec<_>>().join("&");
        format!("/v1/{}/feed{page}{}{query}", segment(&collection.name), if query.is_empty() { "" } else { "?" })
    }

    fn respond(&self, rendered: Rendered, caching: &str, request: &HeaderMap) -> Response {
        let headers = [(header::ETAG, &*rendered.etag), (header::CACHE_CONTROL, caching)];
        if rendered.is_held(request) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        let media_type = if self.format == Format::Atom { atom::CONTENT_TYPE } else { "application/json" };
        (headers, [(header::CONTENT_TYPE, media_type)], rendered.body).into_response()
    }
}
