//! `catraca check`: connects to the services that the settings name, and says what to fix.

mod redis;

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    accounts::EmailAddress,
    config::{DatabaseSettings, ServeSettings, given},
    db, locks,
    mail::{self, Transport},
    telemetry,
};

#[derive(Args)]
pub struct Command {
    /// Also send a real test mail to this address, and print the mail relay's reply
    #[arg(long, value_name = "ADDRESS")]
    mail_to: Option<EmailAddress>,
    #[command(flatten)]
    settings: ServeSettings,
}

enum Finding {
    Ok(String),
    /// Something that the operator should know, but that does not fail the check.
    Note(String),
}

#[derive(Default)]
struct Report {
    failed: Vec<&'static str>,
}

impl Report {
    fn add(&mut self, setting: &'static str, finding: Result<Finding>) {
        let (mark, text) = match finding {
            Ok(Finding::Ok(text)) => ("ok", text),
            Ok(Finding::Note(text)) => ("note", text),
            Err(error) => {
                self.failed.push(setting);
                ("FAIL", format!("{error:#}"))
            }
        };
        println!("{mark:<5} {setting:<16} {}", text.replace(['\r', '\n'], " "));
    }
}

pub async fn run(Command { mail_to, settings }: &Command) -> Result<()> {
    let mut report = Report::default();
    report.add("DATABASE_URL", database(&settings.database).await);
    redis::check(settings, &mut report).await;
    report.add("SMTP_URL", smtp(settings, mail_to.as_ref()).await);
    report.add("AXIOM_URL", axiom(settings).await);
    report.add("TRUSTED_PROXIES", proxies(settings));
    report.add(
        "PUBLIC_URL",
        Ok(match &settings.public_url {
            Some(url) => Finding::Ok(format!("links in mail lead to {url}")),
            None => Finding::Note("not set: links in mail lead to the LISTEN address".into()),
        }),
    );
    report.failed.dedup();
    ensure!(report.failed.is_empty(), "fix {}", report.failed.join(", "));
    Ok(())
}

/// Migrates the database and runs the first queries of `serve`, and then rolls back.
async fn database(settings: &DatabaseSettings) -> Result<Finding> {
    let database = settings.location()?;
    let rehearsal = database.rehearse(async |connection| {
        mail::wake(&mut *connection, None).await?;
        locks::rows::from_number(&mut *connection, 0).await?;
        db::write_probe_row(connection).await
    });
    let migrations = rehearsal.await?;
    let schema = match migrations {
        0 => "it takes writes, and its schema is up to date".into(),
        _ => format!("it takes writes, and `serve` will apply {migrations} migrations"),
    };
    let parts = [database.describe_file(), Some(schema), database.warning().map(Into::into)];
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let is_ready = migrations == 0 && database.warning().is_none();
    Ok(if is_ready { Finding::Ok(text) } else { Finding::Note(text) })
}

async fn smtp(settings: &ServeSettings, mail_to: Option<&EmailAddress>) -> Result<Finding> {
    let Some(url) = given(&settings.smtp_url) else {
        ensure!(mail_to.is_none(), "not set, so --mail-to cannot send its mail");
        return Ok(Finding::Note("not set: mail stays in the outbox".into()));
    };
    let public_url = settings.public_url(settings.site.listen)?;
    let transport = Transport::new(url, settings.mail_from.clone(), &public_url)?;
    let login = transport.check().await?;
    let sending = match mail_to {
        Some(address) => transport.send_test(address).await?,
        None => "to see whether the relay accepts mail, add --mail-to ADDRESS".into(),
    };
    Ok(match transport.warnings() {
        [] => Finding::Ok(format!("{login}; {sending}")),
        warnings => Finding::Note(format!("{login}; {sending}; {}", warnings.join("; "))),
    })
}

async fn axiom(settings: &ServeSettings) -> Result<Finding> {
    Ok(match telemetry::check_axiom(&settings.site.telemetry).await? {
        true => Finding::Ok("Axiom accepts the token".into()),
        false => Finding::Note("not set: events go only to the log".into()),
    })
}

fn proxies(settings: &ServeSettings) -> Result<Finding> {
    settings.proxies()?;
    Ok(match settings.trusted_proxies {
        Some(_) => Finding::Ok(format!(
            "the proxies must send the header {}, which this command cannot test",
            settings.client_ip_header
        )),
        None => {
            Finding::Note("not set: behind a proxy, all visitors would share one counter".into())
        }
    })
}
