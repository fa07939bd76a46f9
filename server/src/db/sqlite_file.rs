//! Reads a `sqlite://` URL, and keeps the file that it names private.

use std::{
    fs::{self, Permissions},
    io::ErrorKind,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use url::Url;

use crate::urls;

const GROUP_AND_OTHERS: u32 = 0o077;

#[derive(Clone)]
pub(super) struct SqliteFile {
    /// The absolute path.
    pub path: PathBuf,
    /// Whether the file was missing when the URL was read.
    pub was_missing: bool,
    options: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfMissing {
    Create,
    Fail,
}

impl SqliteFile {
    pub fn parse(url: &Url) -> anyhow::Result<Self> {
        let options = urls::options("DATABASE_URL", url, &["mode", "cache", "immutable", "vfs"])?;
        let parsed = SqliteConnectOptions::from_url(url).context("DATABASE_URL")?;
        let is_in_memory = url.as_str().contains(":memory:")
            || options.get("mode").is_some_and(|mode| mode == "memory");
        ensure!(!is_in_memory, "DATABASE_URL must name a file: a database in memory would be lost");
        let path =
            path::absolute(parsed.get_filename()).context("DATABASE_URL must name a file")?;
        Ok(Self { was_missing: !path.exists(), path, options: options.into_iter().collect() })
    }

    /// A file with the same name and options, in another folder.
    pub fn in_folder(&self, folder: &Path) -> Self {
        Self { path: folder.join(self.path.file_name().unwrap_or_default()), ..self.clone() }
    }

    /// The URL to open. If the operator has set a `mode`, that overrides `if_missing`.
    pub fn url(&self, if_missing: IfMissing) -> anyhow::Result<Url> {
        let file = Url::from_file_path(&self.path)
            .map_err(|()| anyhow!("DATABASE_URL must name a file"))?;
        let mut url = Url::parse(&format!("sqlite://{}", file.path()))?;
        url.query_pairs_mut().extend_pairs(&self.options);
        if self.options.iter().all(|(name, _)| name != "mode") {
            let mode = if if_missing == IfMissing::Create { "rwc" } else { "rw" };
            url.query_pairs_mut().append_pair("mode", mode);
        }
        Ok(url)
    }

    /// Takes all access away from the group and other users. A new file is private already, because of
    /// the umask that `main` sets.
    pub fn make_private(&self) -> anyhow::Result<()> {
        // SQLite keeps its other files beside the real file, and not beside a link to it.
        let Ok(database) = self.path.canonicalize() else { return Ok(()) };
        for suffix in ["", "-wal", "-shm", "-journal"] {
            let mut file = database.clone().into_os_string();
            file.push(suffix);
            let file = Path::new(&file);
            let Some(metadata) = fs::metadata(file).ok().filter(fs::Metadata::is_file) else {
                continue;
            };
            let mode = metadata.permissions().mode();
            if mode & GROUP_AND_OTHERS != 0 {
                match fs::set_permissions(file, Permissions::from_mode(mode & !GROUP_AND_OTHERS)) {
                    // Another process may have just closed the database, which deletes the other files.
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    result => result.with_context(|| {
                        format!("other users can read {}: run Catraca as its owner", file.display())
                    })?,
                }
            }
        }
        Ok(())
    }
}
