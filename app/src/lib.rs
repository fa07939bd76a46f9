//! Catraca's HTML pages. Each is a component, which the server renders with the data that it has loaded.
//! The few interactive parts are islands: components that also run in the browser, as WebAssembly.
//!
//! The server depends on this crate with the `ssr` feature. The server's build script compiles it
//! again with `hydrate`, for the browser. Links and forms work without the islands.

#![recursion_limit = "256"]

pub mod api_call;
mod budget;
#[cfg(feature = "ssr")]
pub mod context;
pub mod islands;
#[cfg(feature = "ssr")]
pub mod pages;
#[cfg(feature = "ssr")]
mod shell;
#[cfg(feature = "ssr")]
mod widgets;

pub use budget::Budget;
#[cfg(feature = "ssr")]
pub use {
    shell::{Main, Shell},
    widgets::List,
};

/// The entry point that Leptos's loader calls in the browser.
#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
