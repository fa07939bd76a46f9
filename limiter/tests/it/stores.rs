//! A shared store for one test, so that the same test runs on each kind.

use std::{env, net::SocketAddr, time::SystemTime};

use chaos::{Link, PATIENCE, Proxy, Redis};
use limiter::{Builder, Limiter};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use crate::support::{Instance, redis_at, time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Redis,
    Postgres,
    Sqlite,
}

/// Makes each of these functions, which take a [`Kind`], into a test for each of the stores.
macro_rules! on_stores {
    ([$($test:ident: $kind:ident),*]: $function:ident) => {
        mod $function {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $test() {
                    super::$function(crate::stores::Kind::$kind).await;
                }
            )*
        }
    };
    ($stores:tt: $($function:ident),* $(,)?) => {
        $(on_stores!($stores: $function);)*
    };
}

macro_rules! on_every_store {
    ($($function:ident),* $(,)?) => {
        on_stores!([on_redis: Redis, on_postgres: Postgres, on_sqlite: Sqlite]: $($function,)*);
    };
}

/// For tests that break a link or set the store's clock. SQLite has neither of its own.
macro_rules! on_every_server {
    ($($function:ident),* $(,)?) => {
        on_stores!([on_redis: Redis, on_postgres: Postgres]: $($function,)*);
    };
}

macro_rules! on_every_database {
    ($($function:ident),* $(,)?) => {
        on_stores!([on_postgres: Postgres, on_sqlite: Sqlite]: $($function,)*);
    };
}

pub enum TestStore {
    Redis(Redis),
    /// A database of its own on the tests' server. Instances reach it through the proxy.
    Postgres {
        name: String,
        proxy: Proxy,
    },
    Sqlite(TempDir),
}

/// The limiter asks PostgreSQL for `clock_timestamp()`. This puts a function of that name in front of
/// PostgreSQL's own, which adds an offset.
const FAKE_CLOCK: &str = "
    CREATE TABLE clock AS SELECT INTERVAL '0' AS ahead;
    CREATE FUNCTION public.clock_timestamp() RETURNS TIMESTAMPTZ LANGUAGE SQL
        AS 'SELECT pg_catalog.clock_timestamp() + ahead FROM public.clock'";

impl TestStore {
    pub async fn start(kind: Kind) -> Self {
        match kind {
            Kind::Redis => Self::Redis(Redis::start().await.unwrap()),
            Kind::Sqlite => Self::Sqlite(TempDir::new().unwrap()),
            Kind::Postgres => {
                let name = format!("test_{}", fastrand::u64(..));
                let create = format!("CREATE DATABASE {name}");
                execute(&postgres_url(postgres_address(), "postgres"), &create).await;
                Self::Postgres { name, proxy: Proxy::start(postgres_address()).await.unwrap() }
            }
        }
    }

    /// A store whose clock runs on from `utc`, and can be set again.
    pub async fn at(kind: Kind, utc: &str) -> Self {
        if kind == Kind::Redis {
            return Self::Redis(redis_at(utc).await);
        }
        let store = Self::start(kind).await;
        let Self::Postgres { name, .. } = &store else { panic!("SQLite has no clock of its own") };
        let search_path = format!("ALTER DATABASE {name} SET search_path = public, pg_catalog");
        store.execute(&format!("{FAKE_CLOCK}; {search_path}")).await;
        store.set_clock(utc).await;
        store
    }

    pub async fn set_clock(&self, utc: &str) {
        if let Self::Redis(redis) = self {
            return redis.set_clock(time(utc)).unwrap();
        }
        let seconds =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
        let ahead = seconds(time(utc)) - seconds(SystemTime::now());
        self.execute(&format!("UPDATE clock SET ahead = INTERVAL '{ahead:.6} seconds'")).await;
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => {
                format!("sqlite://{}/test.db?mode=rwc", folder.path().display())
            }
            _ => self.url_at(self.address()),
        }
    }

    pub fn address(&self) -> SocketAddr {
        match self {
            Self::Redis(redis) => redis.address(),
            Self::Postgres { proxy, .. } => proxy.address(),
            Self::Sqlite(_) => panic!("SQLite has no address"),
        }
    }

    /// Its URL at another address, such as a proxy's.
    pub fn url_at(&self, address: SocketAddr) -> String {
        match self {
            Self::Postgres { name, .. } => postgres_url(address, name),
            _ => format!("redis://{address}"),
        }
    }

    pub fn instance(&self) -> Instance {
        Instance::on(&self.url())
    }

    /// Kills Redis, cuts the way to PostgreSQL, or takes SQLite's tables away.
    pub async fn take_down(&mut self) {
        match self {
            Self::Redis(redis) => redis.kill(),
            Self::Postgres { proxy, .. } => proxy.set(Link::Cut),
            Self::Sqlite(_) => {
                self.make_the_tables().await;
                self.execute(
                    "ALTER TABLE limiter_rate_records RENAME TO records_away;
                     ALTER TABLE limiter_rate_locks RENAME TO locks_away",
                )
                .await;
            }
        }
    }

    /// Undoes [`take_down`](Self::take_down), with all data lost.
    pub async fn bring_back_empty(&mut self) {
        match self {
            Self::Redis(redis) => redis.restart_empty().await.unwrap(),
            Self::Postgres { name, proxy } => {
                let drop_all = "DROP TABLE IF EXISTS
                    limiter_rate_records, limiter_rate_locks, limiter_rate_migrations";
                execute(&postgres_url(postgres_address(), name), drop_all).await;
                proxy.set(Link::Open);
            }
            Self::Sqlite(_) => {
                self.execute(
                    "DELETE FROM records_away; ALTER TABLE records_away RENAME TO limiter_rate_records;
                     DELETE FROM locks_away; ALTER TABLE locks_away RENAME TO limiter_rate_locks",
                )
                .await;
            }
        }
    }

    /// A piece of text that is sent with a call of this name, and with no read. For PostgreSQL it is how the
    /// message for a statement with four parameters starts, which only the write of a batch has.
    pub fn text_of(&self, call: &'static str) -> &'static str {
        if let Self::Redis(_) = self { call } else { "\0\x01\0\x01\0\x04" }
    }

    pub fn redis(&mut self) -> &mut Redis {
        let Self::Redis(redis) = self else { panic!("it is not Redis") };
        redis
    }

    pub async fn make_the_tables(&self) {
        builder_for(&self.url()).start().unwrap().ready().await.unwrap();
    }

    /// A connection to the database that passes no proxy.
    pub async fn connect(&self) -> AnyConnection {
        match self {
            Self::Postgres { name, .. } => connect(&postgres_url(postgres_address(), name)).await,
            _ => connect(&self.url()).await,
        }
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await).await.unwrap();
    }

    /// The one number that `SELECT what` gives.
    pub async fn select(&self, what: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT {what}")));
        query.fetch_one(&mut self.connect().await).await.unwrap()
    }
}

/// A limiter on the Redis or the database at `url`. It never times out, so its counts are exact.
pub fn builder_for(url: &str) -> Builder {
    let builder = Limiter::builder().timeout(PATIENCE).database_timeout(PATIENCE);
    let is_a_database = url.starts_with("postgres") || url.starts_with("sqlite");
    if is_a_database { builder.database(url) } else { builder.redis(url) }
}

fn postgres_address() -> SocketAddr {
    env::var("TEST_POSTGRES").expect("this needs `./dev test limiter`").parse().unwrap()
}

fn postgres_url(address: SocketAddr, database: &str) -> String {
    format!("postgres://catraca@{address}/{database}")
}

async fn execute(url: &str, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connect(url).await).await.unwrap();
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}
