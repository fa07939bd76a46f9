//! `catraca demo`: what the real server needs to run on its own, and two more pages, the inbox and the lab.
//!
//! The server depends on this crate only with its feature `demo`, and `server/src/cli/demo.rs` connects the two.
//! The server's build script compiles this crate again with `hydrate`, into a WebAssembly bundle of its own.

#![recursion_limit = "256"]

#[cfg(feature = "ssr")]
mod host;
#[cfg(feature = "ssr")]
mod inbox;
mod island;
#[cfg(feature = "ssr")]
mod lab;
#[cfg(feature = "ssr")]
mod lab_routes;
#[cfg(feature = "ssr")]
mod loopback;
mod poll;
#[cfg(feature = "ssr")]
mod site;
pub mod state;

#[cfg(feature = "ssr")]
pub use self::{
    host::Host,
    loopback::serve_loopback_only,
    site::{ACCOUNTS, Demo, FEATURED_LINK, LINKS, PASSWORD},
};

/// The entry point that Leptos's loader calls in the browser.
#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
