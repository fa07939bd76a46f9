//! `catraca check`: tries each setting against the real thing, and says what to mend.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use limiter::{Key, Limiter, Outage, Policy, Reserve, Source, StoreError, StoreErrorKind};

use crate::{
    config::{ServeSettings, given},
    db,
    mail::Transport,
    telemetry,
};

/// Nobody is waiting, and the first call includes the connecting.
const REDIS_TIMEOUT: Duration = Duration::from_secs(5);

enum Finding {
    Ok(String),
    /// Worth knowing, but no reason not to serve.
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

pub async fn run(settings: &ServeSettings) -> Result<()> {
    let mut report = Report::default();
    report.add("DATABASE_URL", database(&settings.database.database_url).await);
    redis(settings, &mut report).await;
    report.add("SMTP_URL", smtp(settings).await);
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
    ensure!(report.failed.is_empty(), "mend {}", report.failed.join(", "));
    Ok(())
}

async fn database(url: &str) -> Result<Finding> {
    if db::is_yet_to_be_created(url) {
        return Ok(Finding::Note("the file does not exist yet: `serve` will create it".into()));
    }
    Ok(match db::pending_migrations(&db::open(url).await?).await? {
        0 => Finding::Ok("it answers, and its schema is up to date".into()),
        pending => {
            Finding::Note(format!("it answers, and `serve` will apply {pending} migrations"))
        }
    })
}

async fn redis(settings: &ServeSettings, report: &mut Report) {
    let builder = settings.redis.apply(Limiter::builder()).timeout(REDIS_TIMEOUT);
    let limiter = match settings.site.limits.start(builder) {
        Ok((limiter, _)) => limiter,
        Err(error) => {
            let named = ["REDIS_PREFIX", "REDIS_CA_FILE", "INSTANCES"]
                .into_iter()
                .find(|name| error.to_string().contains(name));
            return report.add(named.unwrap_or("REDIS_URL"), Err(error));
        }
    };
    let server = match limiter.check().await {
        Ok(Some(server)) => server,
        Ok(None) => {
            let note = "not set: each instance counts alone, in memory";
            return report.add("REDIS_URL", Ok(Finding::Note(note.into())));
        }
        Err(error) => return report.add("REDIS_URL", Err(with_its_fix(error))),
    };
    let kind = if server.is_cluster { "a Cluster" } else { "one primary" };
    report.add(
        "REDIS_URL",
        Ok(match server.version {
            Some(version) => Finding::Ok(format!("version {version}, {kind}")),
            None => Finding::Note("its version and eviction are unknown: allow it +info".into()),
        }),
    );
    report.add("REDIS_URL", decide_each_kind(&limiter).await);
    report.add(
        "REDIS_URL",
        match server.evicts {
            Some(policy) => Err(anyhow!(
                "maxmemory-policy is {policy}, which can drop counts: set it to noeviction"
            )),
            None => Ok(Finding::Ok("it reports no eviction".into())),
        },
    );
}

fn with_its_fix(error: StoreError) -> anyhow::Error {
    use StoreErrorKind::*;
    let fix = match error.kind() {
        Timeout => {
            "Check that it runs, that no firewall is in the way, and that it has TLS if the URL says rediss://."
        }
        UnknownHost => "Check the spelling of the host, and this machine's DNS.",
        CannotConnect => "Check its address and port, and that it runs.",
        ConnectionLost => "If it wants TLS, write rediss://.",
        Protocol => "Check that the port is Redis's. If it wants TLS, write rediss://.",
        Tls => "If it has no TLS on that port, write redis://.",
        CertificateUntrusted => "Name its authority in REDIS_CA_FILE.",
        CertificateExpired => "Renew it, and check this machine's clock.",
        CertificateName => "Use the host name that is in its certificate.",
        Login => "Check the user and the password, which must be percent-encoded.",
        Permission => "Give its user the ACL of the limiter's guide, on the keys of REDIS_PREFIX.",
        TooOld => "Upgrade Redis.",
        OutOfMemory => "Give it more memory.",
        ReadOnly => "Use the primary, and not a replica.",
        NotReady => "Try again when it has finished.",
        ClusterDown => "Bring back the shard that is lost: CLUSTER NODES names it.",
        UnknownService => "Set sentinelServiceName to a name that SENTINEL MASTERS lists.",
        _ => return error.into(),
    };
    anyhow!("{}. {fix}", error.to_string().trim_end_matches('.'))
}

/// Under names of its own, so that no real count is touched. The keys expire in a second.
async fn decide_each_kind(limiter: &Limiter) -> Result<Finding> {
    let key = Key::new(rand::random::<u64>().to_string());
    let policy = |name, rate: &str, outage| anyhow::Ok(Policy::new(name, rate.parse()?, outage));
    for (name, rate, outage) in [
        ("check-plain", "1/1s", Outage::Allow),
        ("check-merged", "1/1s", Outage::LimitLocally),
        ("check-smooth", "1/1s burst 1", Outage::Allow),
    ] {
        let quota = limiter.quota(policy(name, rate, outage)?)?;
        // `show` comes first, since it gives the cause that a decision would absorb.
        let _ = quota
            .show(&key)
            .await
            .context("a decision failed: check the ACL's keys against REDIS_PREFIX")?;
        ensure!(
            quota.consume(&key).await.source() == Source::Redis,
            "a {name} decision did not reach Redis"
        );
    }
    let guard =
        limiter.guard(policy("check-guard", "1/1s", Outage::LimitLocally)?, "1s".parse()?)?;
    match guard.reserve(&key).await {
        Reserve::Granted(attempt) if attempt.source() == Source::Redis => attempt.release().await,
        _ => bail!("a guard's decision did not reach Redis"),
    }
    Ok(Finding::Ok("it made a decision of each kind".into()))
}

async fn smtp(settings: &ServeSettings) -> Result<Finding> {
    let Some(url) = given(&settings.smtp_url) else {
        return Ok(Finding::Note("not set: mail stays in the outbox".into()));
    };
    let transport = Transport::new(
        url,
        settings.mail_from.clone(),
        &settings.public_url(settings.site.listen)?,
    )?;
    let found = transport
        .check()
        .await
        .map_err(|why| anyhow!("{why}. Check its address, its login and its `tls` option."))?;
    Ok(match transport.warnings() {
        [] => Finding::Ok(found),
        warnings => Finding::Note(format!("{found}; {}", warnings.join("; "))),
    })
}

async fn axiom(settings: &ServeSettings) -> Result<Finding> {
    Ok(match telemetry::check_axiom(&settings.site.telemetry).await? {
        true => Finding::Ok("it takes the token".into()),
        false => Finding::Note("not set: events go only to the log".into()),
    })
}

fn proxies(settings: &ServeSettings) -> Result<Finding> {
    settings.proxies()?;
    Ok(match settings.trusted_proxies {
        Some(_) => Finding::Ok(format!(
            "they must send {}, which only traffic can show",
            settings.client_ip_header.trim()
        )),
        None => {
            Finding::Note("not set: behind a proxy, all visitors would share one counter".into())
        }
    })
}
