//! The part of `catraca check` that tests Redis.

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::future::try_join_all;
use limiter::{Key, Limiter, Outage, Policy, ServerInfo, Source, StoreError, StoreErrorKind};

use super::{Finding, Report};
use crate::config::{RedisSettings, ServeSettings, setting_at_fault};

/// The check uses this many keys at once, so that several go into one script call, as they do on a
/// busy server. Some hosted Redis services refuse such calls.
const KEYS_AT_ONCE: usize = 32;

pub(super) async fn check(settings: &ServeSettings, report: &mut Report) {
    if let Err(missing) = settings.site.limits.ensure_complete(settings.redis.url().is_some()) {
        report.add(missing.name, Err(missing.into()));
    }
    // It has no database and none of the real policies, so all stays as the running release has it.
    let limiter = match settings.redis.apply(Limiter::builder()).start() {
        Ok(limiter) => limiter,
        Err(error) => return report.add(setting_at_fault(&error), Err(error.into())),
    };
    let server = match limiter.check().await {
        Ok(Some(server)) => server,
        Ok(None) => {
            let note = "not set: by default, the limits then count in the database";
            return report.add("REDIS_URL", Ok(Finding::Note(note.into())));
        }
        Err(error) => return report.add("REDIS_URL", Err(with_its_fix(error, &settings.redis))),
    };
    report.add("REDIS_URL", Ok(version(&server)));
    report.add("REDIS_URL", decide_each_kind(&limiter, &settings.redis).await);
    if server.version.is_some() {
        report.add("REDIS_URL", eviction(&server));
    }

    let mut note = |setting, text: &str| report.add(setting, Ok(Finding::Note(text.into())));
    if server.requires_full_coverage {
        note(
            "REDIS_URL",
            "cluster-require-full-coverage is yes, so one lost shard stops all keys: set it to no",
        );
    }
    if server.forbids_asking {
        note(
            "REDIS_URL",
            "add +asking to the Redis user's ACL, or keys use their outage mode while their slot moves",
        );
    }
    if server.forbids_scan {
        note(
            "REDIS_URL",
            "add +scan to the Redis user's ACL, or the counts that an earlier release stored there are not taken over",
        );
    }
    if server.splits_buckets {
        note(
            "REDIS_BUCKETS",
            "buckets are no faster here, since this Redis ignores hash tags: on Envoy, set enable_hashtagging",
        );
    }
    if server.is_sharded && settings.redis.redis_buckets.is_none() {
        note(
            "REDIS_BUCKETS",
            "not set: this Redis is sharded, and is several times faster with it",
        );
    }
}

fn version(server: &ServerInfo) -> Finding {
    let kind = match server {
        ServerInfo { is_cluster: true, .. } => "a Cluster",
        ServerInfo { is_sharded: true, .. } => "a sharded service",
        _ => "one primary",
    };
    match &server.version {
        Some(version) => Finding::Ok(format!("version {version}, {kind}")),
        None => Finding::Note("add +info to the Redis user's ACL, so that the version and eviction policy can be checked".into()),
    }
}

fn eviction(server: &ServerInfo) -> Result<Finding> {
    match &server.evicts {
        Some(policy) => {
            bail!("maxmemory-policy is {policy}, which can drop counts: set it to noeviction")
        }
        None => Ok(Finding::Ok("it reports no eviction".into())),
    }
}

/// Makes real decisions in Redis with each kind of limit that the server can use. The policies are
/// named `check-…`, so no real count changes. Their counts expire within an hour.
async fn decide_each_kind(limiter: &Limiter, settings: &RedisSettings) -> Result<Finding> {
    let with_its_fix = |error| with_its_fix(error, settings);
    let keys = [(); KEYS_AT_ONCE].map(|()| Key::new(rand::random::<u64>().to_string()));
    let policy = |name, rate: &str, outage| anyhow::Ok(Policy::new(name, rate.parse()?, outage));
    for (name, rate, outage) in [
        ("check-plain", "1/1s", Outage::Allow),
        ("check-smooth", "1/1s burst 1", Outage::Allow),
        ("check-calendar", "1/calendar hour", Outage::Allow),
    ] {
        let quota = limiter.quota(policy(name, rate, outage)?)?;
        limiter.ready().await?;
        // The first calls may have to load their scripts, and so take twice as long as a running server's
        // calls do. Their results do not count.
        let _ = (quota.peek(&keys[0]).await, quota.show(&keys[0]).await);
        // Call `show` before `consume`, because it returns Redis's error. `consume` would hide the error by
        // falling back to the outage mode.
        try_join_all(keys.iter().map(|key| quota.show(key))).await.map_err(with_its_fix)?;
        let spends = keys.iter().map(async |key| {
            ensure!(
                quota.consume(key).await.source() == Source::Redis,
                "a {name} decision did not reach Redis"
            );
            Ok(())
        });
        try_join_all(spends).await?;
    }

    let guard =
        limiter.guard(policy("check-guard", "1/1s", Outage::LimitLocally)?, "1s".parse()?)?;
    limiter.ready().await?;
    try_join_all(keys.iter().map(|key| guard.show(key))).await.map_err(with_its_fix)?;
    let attempts = keys.iter().map(async |key| match guard.attempt(key).await {
        Ok(attempt) if attempt.source() == Source::Redis => {
            attempt.release().await;
            Ok(())
        }
        _ => bail!("a guard's decision did not reach Redis"),
    });
    try_join_all(attempts).await?;
    Ok(Finding::Ok(format!("it made decisions of each kind, on {KEYS_AT_ONCE} keys at once")))
}

fn with_its_fix(error: StoreError, settings: &RedisSettings) -> anyhow::Error {
    use StoreErrorKind::*;
    let scheme = settings.url().and_then(|url| url.split([':', '-']).next()).unwrap_or_default();
    let has_tls = matches!(scheme.to_lowercase().as_str(), "rediss" | "valkeys");
    let fix = match error.kind() {
        Timeout => {
            "If it is far away, raise REDIS_TIMEOUT. Check that it runs, that no firewall is in the way, and that it has TLS if the URL says rediss://."
        }
        ConnectionLost | Tls if has_tls => {
            "If it has no TLS on that port, write redis://. If it has, set its tls-auth-clients to no: Catraca sends no client certificate."
        }
        CertificateUntrusted if settings.redis_ca_file.is_some() => {
            "REDIS_CA_FILE holds neither that certificate nor the authority that signed it."
        }
        UnknownHost => "Check the spelling of the host, and this machine's DNS.",
        CannotConnect => "Check its address and port, and that it runs.",
        ConnectionLost => "If it wants TLS, write rediss://.",
        Protocol => "Check that the port is Redis's. If it wants TLS, write rediss://.",
        CertificateUntrusted => {
            "Give REDIS_CA_FILE the file of its authority, or of that certificate."
        }
        CertificateExpired => "Renew it, and check this machine's clock.",
        CertificateName => "Use the host name that is in its certificate, as a subjectAltName.",
        Login => "Check the user and the password, which must be percent-encoded.",
        Permission => "Give its user the ACL of the limiter's guide, on the keys of REDIS_PREFIX.",
        TooOld => "Upgrade Redis.",
        OutOfMemory => "Give it more memory.",
        ReadOnly => "Use the primary, and not a replica.",
        NotReady => "Try again when Redis is ready.",
        ClusterDown => "Bring back the shard that is lost: CLUSTER NODES names it.",
        UnknownService => "Set sentinelServiceName to a name that SENTINEL MASTERS lists.",
        _ => return error.into(),
    };
    anyhow!("{}. {fix}", error.to_string().trim_end_matches('.'))
}
