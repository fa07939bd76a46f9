//! Starts real Redis servers, and breaks them.
//!
//! Everything listens on loopback only, and no process outlives the value that started it, even
//! if the caller panics or is killed.

mod clock;
mod cluster;
mod fixture;
mod hosted;
mod port;
mod process;
mod proxy;
mod redis;
mod sentinel;
mod sharding_proxy;
mod wait;

pub use cluster::{Cluster, SlotMove};
pub use fixture::Age;
pub use hosted::{Hosted, Quirk};
pub use port::Port;
pub use process::{Process, Signal};
pub use proxy::{Link, Proxy};
pub use redis::{Redis, Setup};
pub use sentinel::Sentinel;
pub use sharding_proxy::{ShardingOptions, ShardingProxy};
pub use wait::{PATIENCE, until};

/// The seed of a random test: `SEED` from the environment, or a new one. It is printed, so that a
/// failure can be played again.
pub fn seed() -> u64 {
    let seed = std::env::var("SEED")
        .map_or_else(|_| fastrand::u64(..), |seed| seed.parse().expect("SEED is a whole number"));
    println!("SEED={seed}");
    seed
}
