use std::{
    env,
    process::{Output, Stdio},
};

use chaos::Redis;
use sink::{Mail, Sink};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{ANA, Database, PASSWORD, REMOTE, Server, Settings, catraca, until};

/// All that servers share. Ana has an account.
pub struct World {
    pub db: Database,
    pub redis: Redis,
    pub smtp: Sink,
}

impl World {
    pub async fn new() -> Self {
        Self::on(Database::create().await).await
    }

    pub async fn on(db: Database) -> Self {
        let (redis, smtp) = (Redis::start().await.unwrap(), Sink::start().await.unwrap());
        let world = Self { db, redis, smtp };
        world.add_user(ANA).await;
        world
    }

    /// A new world, and one server in it.
    pub async fn with_server(settings: Settings<'_>) -> (Self, Server) {
        let world = Self::new().await;
        let server = world.serve(settings).await;
        (world, server)
    }

    /// Unless `settings` say otherwise, it never gives up on a store, so its counts are exact.
    pub async fn serve(&self, settings: Settings<'_>) -> Server {
        Server::start(self.serve_command(settings)).await
    }

    pub fn serve_command(&self, settings: Settings<'_>) -> std::process::Command {
        let mut command = self.command(&["serve"]);
        command.envs([
            ("REDIS_TIMEOUT", "60s"),
            ("DATABASE_TIMEOUT", "60s"),
            ("TRUSTED_PROXIES", "127.0.0.1"),
            ("API_LIMIT", "100/1h"),
        ]);
        command.env("SMTP_URL", format!("smtp://{}", self.smtp.address()));
        apply(settings, &mut command);
        command
    }

    pub async fn add_user(&self, email: &str) {
        let output = self.run(&["user", "add", email], &[], PASSWORD).await;
        assert!(output.status.success(), "{output:?}");
    }

    /// Makes each check of that account's password take so many passes, in place of two. It also
    /// makes the password wrong.
    pub async fn slow_down_the_hash_of(&self, email: &str, passes: u32) {
        let hash = format!("replace(password_hash, 't=2', 't={passes}')");
        self.db
            .execute(&format!("UPDATE users SET password_hash = {hash} WHERE email = '{email}'"))
            .await;
    }

    /// Runs `catraca limits`, which must succeed, and returns what it printed.
    pub async fn limits(&self, arguments: &str, settings: Settings<'_>) -> String {
        let output = self.try_limits(arguments, settings).await;
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs `catraca limits`, which may fail.
    pub async fn try_limits(&self, arguments: &str, settings: Settings<'_>) -> Output {
        let arguments: Vec<_> = ["limits"].into_iter().chain(arguments.split(' ')).collect();
        self.run(&arguments, settings, "").await
    }

    /// Runs `catraca check`, and returns the lines that failed, which its exit status must agree with.
    pub async fn check(&self, settings: Settings<'_>) -> String {
        let output = self.run(&["check"], settings, "").await;
        let printed = String::from_utf8_lossy(&output.stdout);
        let failed: String = printed.lines().filter(|line| line.starts_with("FAIL")).collect();
        assert_eq!(output.status.code(), Some((!failed.is_empty()).into()), "{output:?}");
        failed
    }

    /// Runs the binary to its end.
    pub async fn run(&self, arguments: &[&str], settings: Settings<'_>, input: &str) -> Output {
        let mut command = Command::from(self.command(arguments));
        apply(settings, command.kill_on_drop(true).as_std_mut());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // It may have ended already, without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
        tokio::time::timeout(chaos::PATIENCE, child.wait_with_output()).await.unwrap().unwrap()
    }

    fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = catraca(arguments);
        command.env("DATABASE_URL", &self.db.url).env("REDIS_URL", self.redis.url());
        command.env("LISTEN", "127.0.0.1:0").env("REDIS_TIMEOUT", "5s");
        command
    }

    /// The accepted mails whose subject contains `subject`.
    pub fn mails(&self, subject: &str) -> Vec<Mail> {
        self.smtp
            .mails()
            .into_iter()
            .filter(|m| m.accepted && m.subject.contains(subject))
            .collect()
    }

    /// Waits for the `nth` such mail, counting from one.
    pub async fn mail(&self, subject: &str, nth: usize) -> Mail {
        until(&format!("mail {nth} about {subject} arrives"), async || {
            self.mails(subject).len() >= nth
        })
        .await;
        self.mails(subject).remove(nth - 1)
    }

    /// Waits until the worker has done all that it can.
    pub async fn outbox_settles(&self) {
        let settled = async || self.db.count("outbox WHERE state IN ('new', 'queued')").await == 0;
        until("the outbox settles", settled).await;
    }
}

/// If a setting names [`REMOTE`], the command gets a hosts file of its own, through nss_wrapper.
fn apply(settings: Settings<'_>, command: &mut std::process::Command) {
    command.envs(settings.iter().copied());
    if settings.iter().any(|(_, value)| value.contains(REMOTE)) {
        let library = env::var("TEST_NSS_WRAPPER").expect("this needs `./dev test chaos`");
        let hosts = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/hosts");
        command.env("LD_PRELOAD", library).env("NSS_WRAPPER_HOSTS", hosts);
    }
}

/// The unlock code in a mail.
pub fn code_in(mail: &Mail) -> &str {
    mail.text.lines().find(|line| line.len() == 14).unwrap()
}

/// The path of the link in a mail.
pub fn link_in(mail: &Mail) -> String {
    let link = mail.text.lines().find(|line| line.starts_with("http")).unwrap();
    url::Url::parse(link).unwrap().path().into()
}
