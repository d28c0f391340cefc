//! The web console: the files of `console/`, built into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only our own files run or load, nothing is parsed as HTML from a string, and no page can frame ours.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

struct File {
    route: &'static str,
    media_type: &'static str,
    text: &'static str,
}

macro_rules! files {
    ($($media_type:literal: [$($path:literal),+ $(,)?]),+ $(,)?) => {
        [$($(File {
            route: concat!("/console/", $path),
            media_type: concat!($media_type, "; charset=utf-8"),
            text: include_str!(concat!("../console/", $path)),
        }),+),+]
    };
}

/// The console's routes. They hold no data and must stay outside authentication, since the page asks for the token.
pub fn routes() -> Router {
    let index =
        File { route: "/", media_type: "text/html; charset=utf-8", text: include_str!("../console/index.html") };
    let assets = files! {
        "image/svg+xml": ["icon.svg"],
        "text/css": ["css/base.css", "css/entity.css", "css/layout.css", "css/trail.css"],
        "text/javascript": [
            "js/api.js", "js/chart.js", "js/dom.js", "js/download.js", "js/entry.js", "js/format.js",
            "js/keyboard.js", "js/main.js", "js/masthead.js", "js/notices.js", "js/paging.js", "js/route.js",
            "js/values.js", "js/views/entity.js", "js/views/entry.js", "js/views/state.js", "js/views/streams.js",
            "js/views/trail.js", "js/views/verification.js",
        ],
    };
    assets.into_iter().chain([index]).fold(Router::new(), |router, File { route, media_type, text }| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // An upgrade must never mix old and new modules.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(route, get(async move || (headers, text)))
    })
}
