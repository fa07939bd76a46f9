//! The `catraca` binary. To read it, start at `policies.rs`, then follow a sign-in from
//! `web/login.rs` through `auth/sign_in.rs` to `auth/check.rs`.
//!
//! The modules are listed in groups. A module imports only from its own group and those below it.

// Commands, start-up, routing and monitoring.
mod cli;
mod health;
mod metrics;
mod routes;
mod server;
mod upkeep;

// The HTTP handlers of the pages and of the JSON API, and the code that they share.
mod api;
mod http;
mod web;

// Use cases, and the `Services` that are passed to them.
mod auth;
mod mail;
mod notifications;
mod services;
mod support;

// Database access, limits, settings and logging.
mod accounts;
mod config;
mod db;
mod error;
mod limit;
mod overrides;
mod policies;
mod telemetry;
mod urls;

use std::process::ExitCode;

use rustix::{fs::Mode, process::umask};

/// A request makes many small allocations, and frees some of them on another thread. mimalloc is
/// fast at both.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // Give the group and other users no access to files that this process creates, such as the
    // SQLite database.
    umask(Mode::RWXG | Mode::RWXO);
    match cli::Command::from_arguments().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
