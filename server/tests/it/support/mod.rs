mod axiom;
mod certificate;
mod client;
mod database;
mod server;
mod socket;
mod world;

pub use self::{
    axiom::{AXIOM_TOKEN, Axiom},
    certificate::Certificate,
    client::{Client, Reply},
    database::Database,
    server::{Server, catraca},
    socket::{raw_request, read_status},
    world::{World, code_in, link_in},
};

pub const ANA: &str = "ana@example.com";
pub const BRUNO: &str = "bruno@example.com";
pub const NOBODY: &str = "nobody@example.com";

pub const PASSWORD: &str = "turnstile at the old harbour";
pub const NEW_PASSWORD: &str = "seven herons cross the weir";

pub const OFFICE: &str = "203.0.113.7";
pub const HOME: &str = "198.51.100.1";

/// A host name that Catraca takes for another machine's. For the binary under test it resolves to
/// 127.0.0.1, without DNS.
pub const REMOTE: &str = "remote.test";

/// So many passes that a hash outlasts the test.
pub const FOR_EVER: u32 = 1_000_000;

/// Environment variables for the binary.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// An address that no other call returns.
pub fn fresh_ip() -> String {
    format!("2001:db8:{:x}:{:x}::1", fastrand::u16(2..), fastrand::u16(..))
}

pub async fn until(what: &str, condition: impl AsyncFnMut() -> bool) -> std::time::Duration {
    chaos::until(what, condition).await.unwrap()
}

/// How many of `statuses` are `status`.
pub fn count(statuses: &[u16], status: u16) -> usize {
    statuses.iter().filter(|found| **found == status).count()
}
