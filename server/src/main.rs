//! The `catraca` binary. To read it, start at `policies.rs`, then follow a sign-in from
//! `web/login.rs` through `auth/sign_in.rs` to `auth/check.rs`.
//!
//! Imports run one way, from each group of modules to those below it.

// Wiring.
mod cli;
mod demo;
mod health;
mod metrics;
mod routes;
mod server;

// Pages and JSON, and what they share.
mod api;
mod http;
mod web;

// Use cases, and what each is given.
mod auth;
mod mail;
mod notifications;
mod services;
mod support;

// Rows, limits and settings.
mod accounts;
mod config;
mod db;
mod error;
mod locks;
mod policies;
mod telemetry;
mod url_password;

use std::process::ExitCode;

use rustix::{fs::Mode, process::umask};

/// A request makes many small allocations, and frees some on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // The files that this process creates, such as SQLite's, are for their owner alone.
    umask(Mode::RWXG | Mode::RWXO);
    match cli::Command::from_arguments().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
