//! The limiter through its public interface, on a fake clock or a real Redis.
#![allow(clippy::unwrap_used)]

mod deployments;
mod events;
mod guard;
mod http;
mod model;
mod outage;
mod quota;
mod redis;
mod released_5b2ee46;
mod support;
