//! The limiter through its public interface, on a fake clock or a real Redis.
#![allow(clippy::unwrap_used)]

mod claims;
mod counts;
mod deployments;
mod dropped;
mod errors;
mod events;
mod fleet_model;
mod flush;
mod full_memory;
mod guard;
mod hosted;
mod http;
mod in_flight;
mod layer;
mod lock_records;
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
mod redis;
mod sentinels;
mod shards;
mod smooth;
mod support;
mod upgrade;
mod urls;
mod write_back;
