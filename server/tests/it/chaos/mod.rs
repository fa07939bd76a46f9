//! Two servers on one PostgreSQL and one Redis, with traffic on all three surfaces, while
//! something breaks and then heals. Run it with `./dev test chaos`.

mod database;
mod database_counts;
mod faults;
mod fleet;
mod mail_backlog;
mod pgbouncer;
mod postfix;
mod postgres;
mod postgres_set_ups;
mod random;
mod random_modes;
mod tls;
mod traffic;
