//! The limiter through its public interface, on a fake clock or a real store.
#![allow(clippy::unwrap_used)]

// First, since the others use its macros.
#[macro_use]
mod stores;

mod claims;
mod counts;
mod database;
mod default_stores;
mod deployments;
mod dropped;
mod durable_locks;
mod errors;
mod events;
mod exact;
mod fleet_model;
mod flush;
mod full_memory;
mod guard;
mod hosted;
mod http;
mod in_flight;
mod layer;
mod lock_records;
mod marks;
mod migration;
mod model;
mod modes;
mod outage;
mod paced_worker;
mod pacing;
mod paid_api;
mod periods;
mod quota;
mod rates;
mod sentinels;
mod shards;
mod smooth;
mod support;
mod three_limits;
mod upgrade;
mod urls;
mod write_back;
