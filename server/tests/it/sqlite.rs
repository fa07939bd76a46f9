//! SQLite's files. These tests use SQLite whichever database the suite is run on.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use tempfile::TempDir;

use crate::support::*;

/// Serves on `catraca.db` in `folder`, after the shell has run `first`.
async fn serve_in(folder: &Path, first: &str) -> Server {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{first}; exec \"$0\" serve"), env!("CARGO_BIN_EXE_catraca")]);
    shell.env_clear().current_dir(folder);
    Server::start(shell).await
}

#[tokio::test]
async fn new_files_are_for_their_owner_alone() {
    let folder = TempDir::new().unwrap();
    let _server = serve_in(folder.path(), "umask 022").await;
    for file in ["catraca.db", "catraca.db-wal", "catraca.db-shm"] {
        let mode = fs::metadata(folder.path().join(file)).unwrap().permissions().mode();
        assert_eq!(format!("{:o}", mode & 0o777), "600", "{file}");
    }
}

/// A limit on the size of the server's files stands in for a full disk, which only root could make.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn readiness_fails_while_the_file_cannot_grow() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let folder = TempDir::new().unwrap();
    let server = serve_in(folder.path(), "trap '' XFSZ").await;
    let limit_files_to = |current| {
        let server = Pid::from_raw(server.id() as i32);
        prlimit(server, Resource::Fsize, Rlimit { current, ..getrlimit(Resource::Fsize) }).unwrap();
    };
    let client = server.stranger();
    // The limit also applies to the log's file. This write makes the WAL far larger than that.
    assert_eq!(client.ask_for("/signup", BRUNO).await.status, 200);

    limit_files_to(Some(fs::metadata(folder.path().join("catraca.db-wal")).unwrap().len()));
    assert_eq!(client.ask_for("/signup", ANA).await.status, 503);
    assert!(server.event("database_down").await["cause"].to_string().contains("disk"));
    client.get("/readyz").await.assert(503, "unavailable");

    limit_files_to(getrlimit(Resource::Fsize).current);
    server.event("database_up").await;
    client.get("/readyz").await.assert(200, "ready");
    assert_eq!(client.ask_for("/signup", ANA).await.status, 200);
}
