//! `catraca check`: does what `serve` does at start-up, with the same code and timeouts, and says what to
//! fix. It rolls back what it writes to the database.

mod listen;
mod redis;

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    accounts::EmailAddress,
    config::{DatabaseSettings, ServeSettings},
    db,
    mail::{self, Transport},
    telemetry::Axiom,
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

impl Finding {
    /// `Ok` with this `text`, or a `Note` if there is a `warning` to add to it.
    fn unless_warned(text: String, warning: Option<&str>) -> Self {
        match warning {
            Some(warning) => Self::Note(format!("{text}; {warning}")),
            None => Self::Ok(text),
        }
    }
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
    listen::check(&settings.site, &mut report).await;
    report.add("DATABASE_URL", database(&settings.database).await);
    redis::check(settings, &mut report).await;
    match Transport::new(settings, &settings.public_url(settings.site.listen)?) {
        Ok(transport) => {
            report.add("SMTP_URL", smtp(transport.as_ref(), mail_to.as_ref()).await);
            report.add("PUBLIC_URL", public_url(settings, transport.as_ref()));
        }
        Err(error) => report.add("SMTP_URL", Err(error)),
    }
    report.add("AXIOM_URL", axiom(settings).await);
    report.add("TRUSTED_PROXIES", proxies(settings));
    report.failed.dedup();
    ensure!(report.failed.is_empty(), "fix {}", report.failed.join(", "));
    Ok(())
}

/// Migrates the database and runs the first queries of `serve`, and then rolls back.
async fn database(settings: &DatabaseSettings) -> Result<Finding> {
    let database = settings.location()?;
    // As it starts, `serve` tests the outbox, reads the locks and overrides, and writes its probe.
    let rehearsal = database.rehearse(async |connection| {
        mail::ensure_is_writable(&mut *connection).await?;
        for (table, _) in db::FOLLOWED_TABLES {
            db::ensure_is_readable(&mut *connection, table).await?;
        }
        db::write_probe_row(connection).await
    });
    let schema = match rehearsal.await? {
        0 => "its schema is up to date".into(),
        1 => "`serve` will apply 1 migration".into(),
        migrations => format!("`serve` will apply {migrations} migrations"),
    };
    let file = database.describe_file().map_or(String::new(), |file| format!("{file}; "));
    Ok(Finding::unless_warned(format!("{file}it takes writes, and {schema}"), database.warning()))
}

async fn smtp(transport: Option<&Transport>, mail_to: Option<&EmailAddress>) -> Result<Finding> {
    let Some(transport) = transport else {
        ensure!(mail_to.is_none(), "not set, so --mail-to cannot send its mail");
        return Ok(Finding::Note("not set: mail stays in the outbox".into()));
    };
    let login = transport.check().await?;
    let sending = match mail_to {
        Some(address) => transport.send_test(address).await?,
        None => "to see whether the relay accepts mail, add --mail-to ADDRESS".into(),
    };
    Ok(Finding::unless_warned(format!("{login}; {sending}"), transport.warning()))
}

fn public_url(settings: &ServeSettings, transport: Option<&Transport>) -> Result<Finding> {
    if let Some(transport) = transport {
        transport.ensure_links_work(settings)?;
    }
    Ok(match &settings.public_url {
        Some(url) => Finding::Ok(format!("links in mail lead to {url}")),
        None => Finding::Note("not set: links in mail lead to the LISTEN address".into()),
    })
}

async fn axiom(settings: &ServeSettings) -> Result<Finding> {
    Ok(match Axiom::new(&settings.site.telemetry)? {
        Some(axiom) => Finding::unless_warned(axiom.check().await?, axiom.warning()),
        None => Finding::Note("not set: events go only to the log".into()),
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
