use std::{fs, process::Command};

use chaos::{Port, Process};
use rustix::process::geteuid;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::support::*;

const IGNORE: &str = "ignore_startup_parameters = extra_float_digits\n";

struct PgBouncer {
    /// The world's database, through it.
    url: String,
    _owned: (Process, Port, TempDir),
}

impl PgBouncer {
    async fn start(world: &World, settings: &str) -> Self {
        let (folder, port, postgres) =
            (TempDir::new().unwrap(), Port::claim().unwrap(), Database::postgres_address());
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=catraca\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\n{settings}\n",
            postgres.port()
        );
        let file = folder.path().join("ini");
        fs::write(&file, config).unwrap();
        let mut command = Command::new("pgbouncer");
        // It refuses to run as root.
        command.args(geteuid().is_root().then_some("--user=nobody")).arg("--quiet").arg(file);
        let process = Process::spawn(&mut command).expect("`./dev test` installs PgBouncer");
        until("PgBouncer listens", async || TcpStream::connect(port.address()).await.is_ok()).await;
        let url = world.db.url_at(port.address());
        Self { url, _owned: (process, port, folder) }
    }
}

#[tokio::test]
async fn a_pooler_that_loses_prepared_statements_stops_start_up_and_is_named() {
    let world = World::new().await;
    let pooler = PgBouncer::start(&world, &format!("{IGNORE}pool_mode = transaction")).await;
    let settings = [("DATABASE_URL", pooler.url.as_str())];
    let said = String::from_utf8(world.run(&["serve"], &settings, "").await.stderr).unwrap();
    assert!(said.contains("PgBouncer 1.21 or later with max_prepared_statements"), "{said}");
    assert!(world.check(&settings).await.contains("max_prepared_statements"));
}

#[tokio::test]
async fn session_mode_works_with_the_setting_that_check_names() {
    let world = World::new().await;
    let plain = PgBouncer::start(&world, "").await;
    assert!(world.check(&[("DATABASE_URL", &plain.url)]).await.contains(IGNORE.trim()));

    let pooler = PgBouncer::start(&world, IGNORE).await;
    let server = world.serve(&[("DATABASE_URL", &pooler.url)]).await;
    assert!(server.stranger().signed_in(ANA).await.is_signed_in().await);
}
