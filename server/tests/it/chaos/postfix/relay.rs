//! A real Postfix on loopback, with folders of its own, that passes all mail to the world's sink.

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use chaos::{Port, Process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

/// `app` and `p@ss`, as a URL has them and as `AUTH PLAIN` sends them.
pub const LOGIN: &str = "app:p%40ss@";
const PLAIN: &str = "resp=AGFwcABwQHNz";

const SERVICES: &str = "
cleanup    unix n - n - 0 cleanup
qmgr       unix n - n 300 1 qmgr
tlsmgr     unix - - n - 1 tlsmgr
rewrite    unix - - n - - trivial-rewrite
bounce     unix - - n - 0 bounce
defer      unix - - n - 0 bounce
proxymap   unix - - n - - proxymap
smtp       unix - - n - - smtp
postlog    unix-dgram n - n - 1 postlogd
";

pub struct Postfix {
    pub certificate: Certificate,
    _process: Process,
    port: Port,
    folder: TempDir,
    logins: Arc<AtomicUsize>,
    _accounts: AbortOnDropHandle<()>,
}

impl Postfix {
    /// It relays only after a login, and takes one only over TLS. `settings` are more of `main.cf`.
    pub async fn start(world: &World, settings: &str) -> Self {
        Self::with_certificate(world, settings, Certificate::new("127.0.0.1")).await
    }

    pub async fn with_certificate(world: &World, settings: &str, certificate: Certificate) -> Self {
        let root =
            env::var("TEST_POSTFIX").expect("this needs Postfix: run `./dev test chaos` as root");
        let (folder, port) = (TempDir::new().unwrap(), Port::claim().unwrap());
        let accounts = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (home, sink) = (folder.path().display(), world.smtp.address().port());
        let config = format!(
            "compatibility_level = 3.6
myhostname = relay.example.com
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
relayhost = [127.0.0.1]:{sink}
smtp_dns_support_level = disabled
smtp_connection_cache_on_demand = no
smtpd_peername_lookup = no
smtpd_client_event_limit_exceptions = static:all
mail_owner = daemon
setgid_group = mail
daemon_directory = {root}/usr/lib/postfix/sbin
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
meta_directory = {home}
queue_directory = {home}/queue
data_directory = {home}/data
maillog_file = {home}/log
maillog_file_prefixes = {home}
smtpd_tls_security_level = may
smtpd_tls_auth_only = yes
smtpd_tls_cert_file = {}
smtpd_tls_key_file = {}
smtpd_sasl_auth_enable = yes
smtpd_sasl_type = dovecot
smtpd_sasl_path = inet:{}
smtpd_relay_restrictions = permit_sasl_authenticated, reject_unauth_destination
{settings}
",
            certificate.path(),
            certificate.key.display(),
            accounts.local_addr().unwrap(),
        );
        let write = |name, text: &str| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            // Postfix waits for a file that has just changed.
            File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        };
        write("main.cf", &config);
        write("master.cf", &format!("{} inet n - n - - smtpd{SERVICES}", port.address()));
        write("dynamicmaps.cf", "");
        write("log", "");
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let folders = "mkdir data queue && cd queue && mkdir pid private public incoming active deferred \
                       defer bounce corrupt hold && chown daemon ../data *";
        assert!(
            Command::new("sh")
                .args(["-c", folders])
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );

        let mut master = Command::new(format!("{root}/usr/lib/postfix/sbin/master"));
        master
            .arg("-d")
            .arg("-c")
            .arg(folder.path())
            .env("LD_LIBRARY_PATH", format!("{root}/usr/lib/postfix"));
        let _process = Process::spawn(&mut master).unwrap();
        let logins = Arc::default();
        let _accounts =
            AbortOnDropHandle::new(tokio::spawn(check_logins(accounts, Arc::clone(&logins))));
        let postfix = Self { certificate, _process, port, folder, logins, _accounts };
        until("Postfix listens", async || TcpStream::connect(postfix.port.address()).await.is_ok())
            .await;
        postfix
    }

    pub fn url(&self, login: &str, options: &str) -> String {
        format!("smtp://{login}{}{options}", self.port.address())
    }

    /// Its URL under a name that is not loopback's.
    pub fn remote_url(&self, login: &str, options: &str) -> String {
        format!("smtp://{login}{REMOTE}:{}{options}", self.port)
    }

    /// How many passwords it has been sent.
    pub fn logins(&self) -> usize {
        self.logins.load(Ordering::SeqCst)
    }
}

impl Drop for Postfix {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "Postfix's log:\n{}",
                fs::read_to_string(self.folder.path().join("log")).unwrap()
            );
        }
    }
}

/// Postfix has another program check passwords, here by Dovecot's protocol.
async fn check_logins(listener: TcpListener, logins: Arc<AtomicUsize>) {
    let mut sessions = JoinSet::new();
    while let Ok((mut stream, _)) = listener.accept().await {
        let logins = Arc::clone(&logins);
        sessions.spawn(async move {
            stream
                .write_all(b"VERSION\t1\t2\nMECH\tPLAIN\tplaintext\nSPID\t1\nCUID\t1\nDONE\n")
                .await?;
            let (reader, mut writer) = stream.split();
            let mut lines = BufReader::new(reader).lines();
            while let Some(line) = lines.next_line().await? {
                if let ["AUTH", id, .., response] = line.split('\t').collect::<Vec<_>>()[..] {
                    logins.fetch_add(1, Ordering::SeqCst);
                    let verdict = if response == PLAIN { "OK" } else { "FAIL" };
                    writer.write_all(format!("{verdict}\t{id}\tuser=app\n").as_bytes()).await?;
                }
            }
            std::io::Result::Ok(())
        });
    }
}
