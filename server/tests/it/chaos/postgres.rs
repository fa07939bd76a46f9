//! A PostgreSQL server of one test's own, which can be a primary or a standby.

use std::{
    fs,
    net::SocketAddr,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    process::{Command, Stdio},
};

use chaos::{PATIENCE, Port, Process, Signal};
use rustix::process::geteuid;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY_ID: u32 = 65534;

const INITDB: &str = "initdb --username=catraca --auth=trust --encoding=UTF8 --locale=C --no-sync";

pub struct Postgres {
    process: Option<Process>,
    port: Port,
    folder: TempDir,
}

impl Postgres {
    pub async fn primary() -> Self {
        let mut primary = Self::with_empty_folder();
        primary.run(INITDB).await;
        primary.start().await;
        primary
    }

    /// A primary that accepts only TLS, or its Unix socket. With `clients`, a client must show that certificate.
    pub async fn with_tls(certificate: &Certificate, clients: Option<&Certificate>) -> Self {
        let mut primary = Self::with_empty_folder();
        primary.run(INITDB).await;
        primary.write("server.crt", &fs::read_to_string(&certificate.file).unwrap());
        primary.write("server.key", &fs::read_to_string(&certificate.key).unwrap());
        let mut settings = "ssl = on".to_owned();
        let mut access = "local all all trust\nhostssl all all all trust".to_owned();
        if let Some(clients) = clients {
            primary.write("clients.crt", &fs::read_to_string(&clients.file).unwrap());
            settings += "\nssl_ca_file = 'clients.crt'";
            access += " clientcert=verify-ca";
        }
        primary.write("postgresql.auto.conf", &settings);
        primary.write("pg_hba.conf", &access);
        primary.start().await;
        primary
    }

    /// Copies the server at `primary`, and goes on replicating from it.
    pub async fn standby_of(primary: SocketAddr) -> Self {
        let mut standby = Self::with_empty_folder();
        standby.run(&format!(
            "pg_basebackup --dbname=postgres://catraca@{primary} --checkpoint=fast --no-sync --pgdata=."
        )).await;
        standby.start_as_standby_of(primary).await;
        standby
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url_of_its_socket(&self) -> String {
        format!(
            "postgres:///postgres?user=catraca&host={}&port={}",
            self.folder.path().display(),
            self.port
        )
    }

    pub async fn start_as_standby_of(&mut self, primary: SocketAddr) {
        let source = format!("primary_conninfo = 'postgres://catraca@{primary}'");
        fs::write(self.folder.path().join("postgresql.auto.conf"), source).unwrap();
        fs::write(self.folder.path().join("standby.signal"), "").unwrap();
        self.start().await;
    }

    pub async fn promote(&self) {
        self.run("pg_ctl promote --wait").await;
    }

    /// A clean shutdown, which first sends a connected standby all that it lacks.
    pub async fn stop(&self) {
        self.run("pg_ctl stop --wait --mode=fast").await;
    }

    /// Ends the server and its connections at once.
    pub fn crash(&mut self) {
        self.process.iter_mut().for_each(|process| process.signal(Signal::QUIT).unwrap());
    }

    fn with_empty_folder() -> Self {
        let folder =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempdir();
        let folder = folder.unwrap();
        if geteuid().is_root() {
            chown(&folder, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
        Self { process: None, port: Port::claim().unwrap(), folder }
    }

    /// Writes a file of the data folder, which only the server's user can read.
    fn write(&self, name: &str, text: &str) {
        let file = self.folder.path().join(name);
        fs::write(&file, text).unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        if geteuid().is_root() {
            chown(&file, Some(NOBODY_ID), Some(NOBODY_ID)).unwrap();
        }
    }

    async fn start(&mut self) {
        let (port, folder) = (&self.port, self.folder.path().display());
        let mut server = self.command(&format!(
            "postgres -h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c shared_buffers=16MB"
        ));
        let is_ready = format!("pg_isready --host=127.0.0.1 --port={port} --username=catraca");
        self.process = Some(Process::spawn(server.stderr(Stdio::null())).unwrap());
        let answers = async || self.command(&is_ready).output().unwrap().status.success();
        until("PostgreSQL takes connections", answers).await;
    }

    async fn run(&self, line: &str) {
        let output = tokio::process::Command::from(self.command(line)).kill_on_drop(true).output();
        let output = timeout(PATIENCE, output).await.unwrap().expect("`./dev test` installs it");
        assert!(output.status.success(), "{line}: {output:?}");
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env("PGDATA", self.folder.path()).current_dir(&self.folder);
        if geteuid().is_root() {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
    }
}

impl Drop for Postgres {
    /// A server that is only killed would leave its shared memory behind.
    fn drop(&mut self) {
        // The result is ignored, since the server may have ended already.
        let _ = self.command("pg_ctl stop --wait --mode=immediate").output();
    }
}
