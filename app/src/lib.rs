//! Catraca's pages, as functions of plain view models, and the islands that bring them to life.
//!
//! The server builds this with `ssr`, and its build script again with `hydrate` for the browser.
//! Every page is complete without its islands.

#![recursion_limit = "256"]

pub mod islands;
#[cfg(feature = "ssr")]
pub mod pages;
#[cfg(feature = "ssr")]
mod shell;
#[cfg(feature = "ssr")]
mod widgets;

#[cfg(feature = "ssr")]
pub use shell::{Frame, Page, Prerendered, render};

/// The entry point that Leptos's loader calls in the browser.
#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    leptos::mount::hydrate_islands();
}
