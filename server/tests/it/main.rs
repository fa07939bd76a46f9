//! The real binary, tested from outside, with real Redis, SMTP and database.
//!
//! The database is PostgreSQL if `TEST_POSTGRES` is set, as `./dev test` does, and else SQLite.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod account;
mod api;
mod auth;
mod chaos;
mod check;
mod clean_up;
mod cli;
#[cfg(feature = "demo")]
mod demo;
mod events;
mod fleet_locks;
mod floods;
mod forms;
mod guide;
mod imports;
mod input;
mod known_browsers;
mod links;
mod load;
mod log;
mod mail;
mod mail_alerts;
mod mail_order;
mod news;
mod outage_modes;
mod overrides;
mod overrides_table;
mod pages;
mod released;
mod server_function;
mod set_ups;
mod signed_out;
mod sqlite;
mod stores;
mod straddling;
mod support;
mod support_commands;
mod waiting_mail;
