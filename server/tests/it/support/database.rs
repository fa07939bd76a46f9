use std::{env, net::SocketAddr};

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

/// An empty database for one test.
pub struct Database {
    pub url: String,
    _folder: Option<TempDir>,
}

impl Database {
    pub async fn create() -> Self {
        if env::var_os("TEST_POSTGRES").is_some() {
            return Self::on_postgres(Self::postgres_address()).await;
        }
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}/test.db?mode=rwc", folder.path().display());
        Self { url, _folder: Some(folder) }
    }

    pub async fn on_postgres(address: SocketAddr) -> Self {
        let name = format!("test_{}", fastrand::u64(..));
        let server = format!("postgres://catraca@{address}");
        execute(&format!("{server}/postgres"), format!("CREATE DATABASE {name}")).await;
        Self { url: format!("{server}/{name}"), _folder: None }
    }

    /// The URL of this PostgreSQL database at another address, such as a proxy's or a standby's.
    pub fn url_at(&self, address: SocketAddr) -> String {
        format!("postgres://catraca@{address}/{}", self.url.rsplit('/').next().unwrap())
    }

    pub fn postgres_address() -> SocketAddr {
        env::var("TEST_POSTGRES")
            .expect("this needs PostgreSQL: run `./dev test chaos`")
            .parse()
            .unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        execute(&self.url, sql.into()).await;
    }

    /// Inserts a row into `table` for each `n` from 1 to `rows`. The `values` are SQL, and may use `n`.
    pub async fn fill(&self, table: &str, rows: u32, values: &str) {
        let numbers = format!(
            "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows})"
        );
        self.execute(&format!("{numbers} INSERT INTO {table} SELECT {values} FROM numbers")).await;
    }

    /// Holds up every write to a user's row until the returned connection is dropped.
    pub async fn lock_the_users(&self) -> AnyConnection {
        let mut connection = connect(&self.url).await;
        let lock = sqlx::raw_sql("BEGIN; UPDATE users SET created_at = created_at");
        lock.execute(&mut connection).await.unwrap();
        connection
    }

    /// `rows` is a table, perhaps with a `WHERE`.
    pub async fn count(&self, rows: &str) -> i64 {
        let mut connection = connect(&self.url).await;
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}")));
        query.fetch_one(&mut connection).await.unwrap()
    }
}

pub async fn execute(url: &str, sql: String) {
    let mut connection = connect(url).await;
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}
