//! The connection pool, the schema, and the column types that SQLite and PostgreSQL share.
//!
//! The first statement of a transaction must be a write. SQLite may refuse to turn a transaction
//! that has only read into one that writes.

mod advice;
mod backend;
mod connection;
mod deadline;
mod executor;
mod fair_queue;
mod id;
mod location;
mod lock_file;
mod pool;
mod pooler;
mod postgres_url;
mod probe;
mod schema;
mod sqlite_file;
mod steps;
mod time;
mod tls_tunnel;

pub use self::{
    advice::with_advice,
    backend::is_missing_table,
    connection::{Connection, Transaction},
    deadline::{LONGEST_WAIT, within},
    fair_queue::on_behalf_of,
    id::{Id, page},
    location::Location,
    pool::Db,
    postgres_url::Route,
    probe::{Probe, write_probe_row},
    schema::{FOLLOWED_TABLES, ensure_is_readable},
    steps::{ROWS_IN_A_STEP, Rows},
    time::Time,
};
