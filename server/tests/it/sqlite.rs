//! SQLite's files. These tests use SQLite whichever database the suite is run on.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use chaos::Redis;
use rustix::process::geteuid;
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
    assert_private(folder.path());
}

fn assert_private(folder: &Path) {
    for file in ["catraca.db", "catraca.db-wal", "catraca.db-shm"] {
        let mode = fs::metadata(folder.join(file)).unwrap().permissions().mode();
        assert_eq!(format!("{:o}", mode & 0o777), "600", "{file}");
    }
}

#[tokio::test]
async fn the_files_of_an_older_release_become_private_when_they_are_opened() {
    let folder = TempDir::new().unwrap();
    // A killed server leaves all three files behind.
    drop(serve_in(folder.path(), "true").await);
    let _server =
        serve_in(folder.path(), "chmod 664 catraca.db catraca.db-wal catraca.db-shm").await;
    assert_private(folder.path());
}

/// Runs the binary in `folder`, on the default database. Returns its exit code and standard error.
fn run_in(folder: &Path, redis: &Redis, arguments: &str) -> (i32, String) {
    let password = folder.join("password");
    fs::write(&password, PASSWORD).unwrap();
    let mut command = catraca(&arguments.split(' ').collect::<Vec<_>>());
    command.current_dir(folder).env("REDIS_URL", redis.url()).stdin(File::open(password).unwrap());
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn a_command_says_which_file_it_used_and_fails_if_it_could_not_record_its_change() {
    let (folder, redis) =
        (TempDir::with_prefix("50% of a name ").unwrap(), Redis::start().await.unwrap());
    let file = folder.path().canonicalize().unwrap().join("catraca.db");
    let run = |arguments| run_in(folder.path(), &redis, arguments);
    let path = file.to_str().unwrap();

    let (code, said) = run("limits unlock --ip 203.0.113.7");
    assert!(code == 1 && said.contains(path) && said.contains("only in Redis"), "{said}");
    assert!(!file.exists());

    let (code, said) = run("user add ana@example.com");
    assert!(code == 0 && said.contains(&format!("made the new SQLite file {path}")), "{said}");
    for arguments in ["user add bruno@example.com", "limits unlock --ip 203.0.113.7", "limits list"]
    {
        let (code, said) = run(arguments);
        assert!(code == 0 && said.contains(&format!("using the SQLite file {path}")), "{said}");
    }
}

#[tokio::test]
async fn check_fails_on_a_folder_that_cannot_be_written_and_leaves_nothing_in_one_that_can() {
    let folder = TempDir::new().unwrap();
    let check = || {
        // Root is first stripped of its right to ignore permissions.
        let as_a_user =
            if geteuid().is_root() { "setpriv --bounding-set=-dac_override" } else { "" };
        let mut shell = Command::new("/bin/sh");
        shell.args([
            "-c",
            &format!("exec {as_a_user} \"$0\" check"),
            env!("CARGO_BIN_EXE_catraca"),
        ]);
        let output =
            shell.env_clear().env("LISTEN", "127.0.0.1:0").current_dir(&folder).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let set_mode = |mode| fs::set_permissions(&folder, PermissionsExt::from_mode(mode)).unwrap();

    let (code, printed) = check();
    assert!(code == 0 && printed.contains("no SQLite file yet at /"), "{printed}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    for has_a_file in [false, true] {
        if has_a_file {
            assert!(serve_in(folder.path(), "true").await.stop().await.success());
        }
        set_mode(0o500);
        let (code, printed) = check();
        set_mode(0o700);
        assert!(code == 1 && printed.contains("FAIL  DATABASE_URL"), "{printed}");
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
