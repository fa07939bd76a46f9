//! Serves the stylesheet, the icon and the islands' JavaScript and WebAssembly, which are embedded
//! in the binary. Their URLs contain a hash of their content, so browsers can cache them for a
//! year.
//!
//! The build script compresses these files. HTML pages are not compressed, because the compressed
//! size of a page that holds both a secret and a visitor's text can reveal the secret (BREACH).

use axum::{
    Router,
    http::{
        HeaderMap,
        header::{ACCEPT_ENCODING, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, VARY},
    },
    routing::get,
};

use crate::services::Services;

pub const FOLDER: &str = concat!("assets/", env!("ASSETS_HASH"));
pub const HAS_ISLANDS: bool = !WASM.plain.is_empty();

#[derive(Clone, Copy)]
struct Asset {
    name: &'static str,
    kind: &'static str,
    plain: &'static [u8],
    gzipped: &'static [u8],
}

macro_rules! asset {
    ($name:literal, $kind:literal) => {
        Asset {
            name: $name,
            kind: $kind,
            plain: include_bytes!(concat!(env!("OUT_DIR"), "/", $name)),
            gzipped: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".gz")),
        }
    };
}

const WASM: Asset = asset!("islands_bg.wasm", "application/wasm");
const ASSETS: &[Asset] = &[
    asset!("style.css", "text/css; charset=utf-8"),
    asset!("icon.svg", "image/svg+xml"),
    asset!("islands.js", "text/javascript"),
    WASM,
    #[cfg(feature = "demo")]
    asset!("demo.css", "text/css; charset=utf-8"),
    #[cfg(feature = "demo")]
    asset!("demo.js", "text/javascript"),
    #[cfg(feature = "demo")]
    asset!("demo_bg.wasm", "application/wasm"),
];

pub(super) fn routes() -> Router<Services> {
    ASSETS.iter().copied().fold(Router::new(), |routes, Asset { name, kind, plain, gzipped }| {
        let serve = async move |request: HeaderMap| {
            let headers = [
                (CONTENT_TYPE, kind),
                (CACHE_CONTROL, "public, max-age=31536000, immutable"),
                (VARY, "accept-encoding"),
            ];
            let encoding = takes_gzip(&request).then_some([(CONTENT_ENCODING, "gzip")]);
            let bytes = if encoding.is_some() { gzipped } else { plain };
            (headers, encoding, bytes)
        };
        routes.route(&format!("/{FOLDER}/{name}"), get(serve))
    })
}

fn takes_gzip(request: &HeaderMap) -> bool {
    let list = request.get(ACCEPT_ENCODING).and_then(|list| list.to_str().ok()).unwrap_or_default();
    list.split(',').any(|entry| {
        let (coding, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
        coding.trim().eq_ignore_ascii_case("gzip")
            && weight.contains(|digit| matches!(digit, '1'..='9'))
    })
}
