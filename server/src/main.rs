//! The `catraca` binary. To read it, start at `policies.rs`, then follow a sign-in from
//! `web/login.rs` through `accounts/sign_in.rs` to `accounts/check.rs`.

mod accounts;
mod api;
mod cli;
mod config;
mod db;
mod demo;
mod error;
mod http;
mod mail;
mod notifications;
mod policies;
mod server;
mod services;
mod support;
mod telemetry;
mod web;

use std::process::ExitCode;

use clap::Parser;

/// A request makes many small allocations, and frees some on another thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    match cli::Command::parse().run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
