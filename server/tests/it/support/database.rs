use std::{env, net::SocketAddr};

use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

/// An empty database for one test.
pub struct Database {
    pub url: String,
    _folder: TempDir,
}

impl Database {
    pub async fn create() -> Self {
        sqlx::any::install_default_drivers();
        let folder = TempDir::new().unwrap();
        let url = match env::var("TEST_POSTGRES") {
            Ok(address) => {
                let name = format!("test_{}", fastrand::u64(..));
                execute(
                    &format!("postgres://catraca@{address}/postgres"),
                    format!("CREATE DATABASE {name}"),
                )
                .await;
                format!("postgres://catraca@{address}/{name}")
            }
            Err(_) => format!("sqlite://{}/test.db?mode=rwc", folder.path().display()),
        };
        Self { url, _folder: folder }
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

    /// `rows` is a table, perhaps with a `WHERE`.
    pub async fn count(&self, rows: &str) -> i64 {
        let mut connection = AnyConnection::connect(&self.url).await.unwrap();
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}")));
        query.fetch_one(&mut connection).await.unwrap()
    }
}

pub async fn execute(url: &str, sql: String) {
    let mut connection = AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
}
