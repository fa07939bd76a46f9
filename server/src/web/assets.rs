//! The stylesheet and the islands, embedded. Their folder is named by their hash.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    routing::get,
};
use tower_http::compression::CompressionLayer;

use crate::services::App;

pub const FOLDER: &str = concat!("assets/", env!("ASSETS_HASH"));
pub const HAS_ISLANDS: bool = !WASM.is_empty();

const WASM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/islands_bg.wasm"));
const FILES: [(&str, &str, &[u8]); 4] = [
    ("style.css", "text/css; charset=utf-8", include_bytes!("../../../app/assets/style.css")),
    ("icon.svg", "image/svg+xml", include_bytes!("../../../app/assets/icon.svg")),
    ("islands.js", "text/javascript", include_bytes!(concat!(env!("OUT_DIR"), "/islands.js"))),
    ("islands_bg.wasm", "application/wasm", WASM),
];

pub(super) fn routes() -> Router<App> {
    let mut routes = Router::new();
    for (name, kind, bytes) in FILES {
        let headers =
            [(CONTENT_TYPE, kind), (CACHE_CONTROL, "public, max-age=31536000, immutable")];
        routes = routes.route(&format!("/{FOLDER}/{name}"), get((headers, bytes)));
    }
    // Pages are left alone: compressing a secret beside a visitor's text can leak it.
    routes.layer(CompressionLayer::new())
}
