//! Opens the database that `DATABASE_URL` names.

use anyhow::{Context, bail};
use sqlx::AnyConnection;
use tempfile::TempDir;
use url::Url;

use super::{
    Db, pooler,
    postgres_url::{PostgresUrl, Route},
    schema::{self, Ending},
    sqlite_file::{IfMissing, SqliteFile},
    with_advice,
};
use crate::urls;

/// Where the database is, and how many connections to open to it. It does not implement `Debug`,
/// because it holds the password.
pub struct Location {
    backend: Backend,
    connections: u32,
}

enum Backend {
    Sqlite(SqliteFile),
    Postgres { url: Box<PostgresUrl>, as_typed: String },
}

impl Location {
    pub fn parse(text: &str, connections: u32) -> anyhow::Result<Self> {
        let backend = match Url::parse(text) {
            Ok(url) if url.scheme() == "sqlite" => Backend::Sqlite(SqliteFile::parse(&url)?),
            Ok(url) if matches!(url.scheme(), "postgres" | "postgresql") => {
                Backend::Postgres { url: PostgresUrl::parse(url)?.into(), as_typed: text.into() }
            }
            parsed => {
                urls::ensure_password_is_encoded("DATABASE_URL", text)?;
                let cause = parsed.err().map_or(String::new(), |error| format!(": {error}"));
                bail!("DATABASE_URL must be sqlite://FILE or postgres://…{cause}")
            }
        };
        Ok(Self { backend, connections })
    }

    /// Opens a database that exists already, and leaves its schema as it is.
    pub async fn open(&self) -> anyhow::Result<Db> {
        self.connect(IfMissing::Fail).await
    }

    /// Creates the database if it is a missing SQLite file, and brings its schema up to date.
    pub async fn prepare(&self) -> anyhow::Result<Db> {
        let db = self.connect(IfMissing::Create).await?;
        let migrated = schema::migrate(&db, async |_| Ok(()), Ending::Commit).await;
        migrated.map_err(with_advice).context("cannot migrate DATABASE_URL")?;
        Ok(db)
    }

    /// Does what [`prepare`](Self::prepare) does, runs `queries`, and rolls all of it back. Returns how
    /// many migrations were needed.
    pub async fn rehearse(
        &self,
        queries: impl AsyncFnOnce(&mut AnyConnection) -> sqlx::Result<()>,
    ) -> anyhow::Result<usize> {
        let (_folder, db) = match &self.backend {
            // Making a file cannot be rolled back. So it is made in a temporary folder, inside the folder
            // that the real file would be in.
            Backend::Sqlite(file) if file.was_missing => {
                let folder = TempDir::new_in(file.path.parent().unwrap_or(&file.path));
                let folder = folder.with_context(|| self.cannot_open())?;
                let stand_in =
                    Self { backend: Backend::Sqlite(file.in_folder(folder.path())), ..*self };
                (Some(folder), stand_in.connect(IfMissing::Create).await?)
            }
            _ => (None, self.connect(IfMissing::Create).await?),
        };
        let migrated = schema::migrate(&db, queries, Ending::RollBack).await;
        db.close().await;
        migrated.map_err(with_advice).context("`serve` could not start on DATABASE_URL")
    }

    /// A way to the database for a client with connections of its own. It makes no SQLite file.
    pub fn route(&self) -> anyhow::Result<Route> {
        match &self.backend {
            Backend::Sqlite(file) => Ok(Route { url: file.url(IfMissing::Fail)?, tunnel: None }),
            Backend::Postgres { url, .. } => url.route(),
        }
    }

    /// For SQLite, says which file is used, and whether this process made it. The default path is
    /// relative, so a command that is run in another folder uses another file.
    pub fn describe_file(&self) -> Option<String> {
        let Backend::Sqlite(file) = &self.backend else { return None };
        let what = match (file.was_missing, file.path.exists()) {
            (true, true) => "made the new SQLite file",
            (true, false) => "there is no SQLite file yet at",
            (false, _) => "using the SQLite file",
        };
        Some(format!("{what} {}", file.path.display()))
    }

    /// What the operator should know if the URL turns a protection off.
    pub fn warning(&self) -> Option<&'static str> {
        let Backend::Postgres { url, .. } = &self.backend else { return None };
        url.warning()
    }

    async fn connect(&self, if_missing: IfMissing) -> anyhow::Result<Db> {
        sqlx::any::install_default_drivers();
        let db = match &self.backend {
            Backend::Sqlite(file) => {
                file.make_private().context("DATABASE_URL")?;
                let db = Db::connect(&file.url(if_missing)?, self.connections, None).await;
                db.map(|db| db.with_a_lock_file_beside(&file.path))
            }
            Backend::Postgres { url, as_typed } => {
                let route = url.route()?;
                pooler::ensure_prepared_statements_work(route.url.as_str()).await?;
                let db = Db::connect(&route.url, self.connections, route.tunnel).await;
                // An extra `@` suggests a password that is not percent-encoded. But a database's name
                // can contain one too, so this is checked only after connecting has failed.
                if db.is_err() {
                    urls::ensure_password_is_encoded("DATABASE_URL", as_typed)?;
                }
                db
            }
        };
        db.map_err(with_advice).with_context(|| self.cannot_open())
    }

    fn cannot_open(&self) -> String {
        match &self.backend {
            Backend::Sqlite(file) => {
                format!("cannot open DATABASE_URL, the file {}", file.path.display())
            }
            Backend::Postgres { .. } => "cannot open DATABASE_URL".into(),
        }
    }
}
