//! `catraca check`: connects to the services that the settings name, and says what to fix.

mod redis;

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    accounts::EmailAddress,
    config::{ServeSettings, given},
    db,
    mail::Transport,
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
    report.add("DATABASE_URL", database(&settings.database.database_url).await);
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

async fn database(url: &str) -> Result<Finding> {
    if db::is_yet_to_be_created(url) {
        return Ok(Finding::Note("the file does not exist yet: `serve` will create it".into()));
    }
    let db = db::open(url).await?;
    ensure!(!db.is_read_only().await?, "it is read-only: give the address of the primary");
    Ok(match db::pending_migrations(&db).await? {
        0 => Finding::Ok("it answers, and its schema is up to date".into()),
        pending => {
            Finding::Note(format!("it answers, and `serve` will apply {pending} migrations"))
        }
    })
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
