//! Every limit, and who suffers when Redis is down. By default:
//!
//! | Surface | Limit | Key | Redis down |
//! |---|---|---|---|
//! | auth | 10 per 15 min, then a 30-minute progressive lock | IP | each instance limits in memory |
//! | email | 5 per hour | recipient | allow, and alert |
//! | api | 100 per min | user, else IP | allow, and alert |

use std::num::{NonZeroU32, NonZeroUsize};

use anyhow::ensure;
use clap::Args;
use limiter::{
    ConfigError, Guard, Key, Ladder, Limiter, Outage, Policy, Quota, Rate, Store, http::ClientIp,
};

use crate::{
    accounts::{EmailAddress, User},
    db::Id,
    limit::{KeyedBy, Limit, Table},
    overrides::Scope,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct LimitSettings {
    /// How many wrong passwords lock out an IP address, or a browser that has signed in before,
    /// such as 10/15m. This is also the limit on an IP address's requests for emailed links
    #[arg(long, env, default_value = "10/15m", value_parser = failures)]
    auth_limit: Rate,
    /// How long sign-in stays locked after too many wrong passwords: the first time, the second
    /// time, and so on. The last value applies to all later locks
    #[arg(long, env, default_value = "30m,1h,2h,4h")]
    auth_lockout: Ladder,
    /// Where sign-ins, sign-ups and requests for emailed links are counted: redis, database or memory
    /// [default: redis; database if REDIS_URL is not set, or for a limit whose window is a day or longer]
    #[arg(long, env)]
    auth_store: Option<Store>,
    /// How sign-ins, sign-ups and requests for emailed links are limited while their store is down: allow
    /// (no limit), limit_locally (each instance counts in memory), share (each instance allows the
    /// limit divided by INSTANCES) or refuse (answer 503)
    // By default each instance keeps counting, or an outage would allow unlimited password guesses.
    #[arg(long, env, default_value = "limit_locally")]
    auth_outage: Outage,

    /// How many mails one recipient may be sent, such as 5/1h, "5/1h burst 2" or "20/calendar day"
    #[arg(long, env, default_value = "5/1h", value_parser = repeating)]
    email_limit: Rate,
    /// Where mail is counted: redis, database or memory [default: chosen by the same rule as AUTH_STORE]
    #[arg(long, env)]
    email_store: Option<Store>,
    /// How mail is limited while its store is down: allow (no limit), limit_locally (each instance
    /// counts in memory), share (each instance allows the limit divided by INSTANCES) or refuse
    /// (new mail is refused or waits)
    // By default mail is sent, so that an outage does not delay a password reset link.
    #[arg(long, env, default_value = "allow")]
    email_outage: Outage,

    /// How many API calls one user may make, or one IP address if the calls are anonymous, such as
    /// 100/1m, "100/1m burst 20" or "500/calendar day America/Sao_Paulo"
    #[arg(long, env, default_value = "100/1m", value_parser = repeating)]
    api_limit: Rate,
    /// Where API calls are counted: redis, database or memory [default: chosen by the same rule as AUTH_STORE]
    #[arg(long, env)]
    api_store: Option<Store>,
    /// How API calls are limited while their store is down: allow (no limit), limit_locally (each
    /// instance counts in memory), share (each instance allows the limit divided by INSTANCES) or
    /// refuse (answer 503)
    // By default calls are served, so that customers' programs keep working while Redis is down.
    #[arg(long, env, default_value = "allow")]
    api_outage: Outage,

    /// How many wrong passwords for one account, from any IP addresses, lock it for browsers that
    /// have not signed in to it before, such as 30/1h; or `off`
    #[arg(long, env, default_value = "30/1h", value_parser = |text: &str| or_off(text, failures))]
    account_limit: RateOrOff,
    /// How many sign-up requests the whole site accepts, such as 600/1h; or `off`
    #[arg(long, env, default_value = "600/1h", value_parser = |text: &str| or_off(text, repeating))]
    signup_limit: RateOrOff,
    /// How many Catraca servers share the limits. The outage mode `share` needs this
    #[arg(long, env)]
    pub instances: Option<NonZeroU32>,
    /// How many keys, such as IP addresses, each limit keeps in this instance's memory. When that is
    /// full, the smallest counts are dropped
    #[arg(long, env, default_value = "100000")]
    pub local_keys: NonZeroUsize,
}

/// The server's limits. A `Quota` counts every use. A `Guard` counts only failures, and locks a key
/// that reaches the limit.
pub struct Limits {
    /// Wrong passwords, by IP address.
    pub auth: Limit<Guard, ClientIp>,
    /// Mails, by recipient.
    pub email: Limit<Quota, EmailAddress>,
    /// API calls, by user, or by IP address if the call is anonymous.
    pub api: Limit<Quota, UserOrIp>,

    // The limits below supplement `auth`, and use its settings for the store and the outage mode.
    /// Requests for emailed links, and wrong links or codes, by IP address. It is separate from
    /// `auth`, so that someone who is locked out can still ask for an unlock or reset link.
    pub recovery: Limit<Quota, ClientIp>,
    /// Wrong passwords, by known browser: one that has signed in to the account before, or was
    /// unlocked by mail. Such a browser is checked against this limit instead of `auth` and
    /// `account`, so that other people's guesses do not lock it out.
    pub browser: Limit<Guard, Id>,
    /// Wrong passwords, by the account's email. It slows an attacker who has many IP addresses.
    pub account: Option<Limit<Guard, EmailAddress>>,
    /// Sign-up requests, in one count for the whole site. Each sign-up can mail a new address, so
    /// the limit by recipient does not bound them.
    pub signup: Option<Limit<Quota, ()>>,

    /// The same limits as a list, for `catraca limits` and `/api/v1/policies`.
    pub table: Table,
}

impl Limits {
    pub fn new(limiter: &Limiter, set: &LimitSettings) -> Result<Self, ConfigError> {
        let quota = |name, rate, on| limiter.quota(policy(name, rate, on));
        let like_auth = (set.auth_store, set.auth_outage);
        let guard =
            |name, rate| limiter.guard(policy(name, rate, like_auth), set.auth_lockout.clone());
        let account = set.account_limit.map(|rate| guard("account", rate)).transpose()?;
        let signup = set.signup_limit.map(|rate| quota("signup", rate, like_auth)).transpose()?;
        let for_email = (set.email_store, set.email_outage);
        let for_api = (set.api_store, set.api_outage);

        let mut table = Table::default();
        Ok(Self {
            auth: table.add(guard("auth", set.auth_limit)?, BY_IP),
            email: table.add(quota("email", set.email_limit, for_email)?, BY_RECIPIENT),
            api: table.add(quota("api", set.api_limit, for_api)?, BY_USER_OR_IP),
            recovery: table.add(quota("recovery", set.auth_limit, like_auth)?, BY_IP),
            browser: table.add(guard("browser", set.auth_limit)?, BY_KNOWN_BROWSER),
            account: account.map(|guard| table.add(guard, BY_ACCOUNT)),
            signup: signup.map(|quota| table.add(quota, ONE_FOR_EVERYONE)),
            table,
        })
    }
}

const BY_IP: KeyedBy<ClientIp> = KeyedBy {
    name: "ip",
    key: |ip| ip.key(),
    scope: |ip| Scope { account: None, ip: Some(*ip) },
    of_person: |person| Vec::from_iter(person.ip),
};

/// All addresses of one mailbox share a count.
const BY_RECIPIENT: KeyedBy<EmailAddress> = KeyedBy {
    name: "recipient",
    key: |to| Key::hashed(&to.mailbox(), &to.masked()),
    scope: |to| Scope { account: Some(to.mailbox()), ip: None },
    of_person: |person| Vec::from_iter(person.email.clone()),
};

const BY_USER_OR_IP: KeyedBy<UserOrIp> = KeyedBy {
    name: "user_or_ip",
    key: |caller| match caller {
        UserOrIp::User(user, _) => Key::new(user.id.as_str()),
        UserOrIp::Ip(ip) => ip.key(),
    },
    scope: |caller| match caller {
        UserOrIp::User(user, ip) => Scope { account: Some(user.email.to_string()), ip: *ip },
        UserOrIp::Ip(ip) => Scope { account: None, ip: Some(*ip) },
    },
    of_person: |person| match &person.user {
        Some(user) => vec![UserOrIp::User(user.clone(), person.ip)],
        None => Vec::from_iter(person.ip.map(UserOrIp::Ip)),
    },
};

const BY_KNOWN_BROWSER: KeyedBy<Id> = KeyedBy {
    name: "known_browser",
    key: |browser| Key::new(browser.as_str()),
    scope: |_| Scope::EVERYONE,
    of_person: |person| person.known_browsers.clone(),
};

/// By the email that was typed, whether or not it has an account.
pub const BY_ACCOUNT: KeyedBy<EmailAddress> = KeyedBy {
    name: "email",
    key: |email| Key::hashed(email.as_str(), &email.masked()),
    scope: |_| Scope::EVERYONE,
    of_person: |person| Vec::from_iter(person.email.clone()),
};

const ONE_FOR_EVERYONE: KeyedBy<()> = KeyedBy {
    name: "everyone",
    key: |()| Key::new("everyone"),
    scope: |()| Scope::EVERYONE,
    of_person: |_| Vec::new(),
};

/// Who makes an API call.
pub enum UserOrIp {
    /// The address is not part of the key, but an override for its range can change the user's rate.
    User(User, Option<ClientIp>),
    Ip(ClientIp),
}

impl UserOrIp {
    pub fn new(user: Option<&User>, ip: ClientIp) -> Self {
        user.map_or(Self::Ip(ip), |user| Self::User(user.clone(), Some(ip)))
    }
}

/// Without a `store`, the limiter chooses one.
fn policy(name: &str, rate: Rate, (store, outage): (Option<Store>, Outage)) -> Policy {
    store.into_iter().fold(Policy::new(name, rate, outage), Policy::with_store)
}

impl LimitSettings {
    /// Fails, with the setting that is missing, if a chosen outage mode or store needs one.
    pub fn ensure_complete(&self, has_redis: bool) -> Result<(), MissingSetting> {
        let outages = [self.auth_outage, self.email_outage, self.api_outage];
        let stores = [self.auth_store, self.email_store, self.api_store];
        if outages.contains(&Outage::Share) && self.instances.is_none() {
            Err(MissingSetting { name: "INSTANCES", needed_by: "the outage mode `share`" })
        } else if stores.contains(&Some(Store::Redis)) && !has_redis {
            Err(MissingSetting { name: "REDIS_URL", needed_by: "the store `redis`" })
        } else {
            Ok(())
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{needed_by} needs {name}")]
pub struct MissingSetting {
    pub name: &'static str,
    needed_by: &'static str,
}

/// Parses a rate that has a window, such as `5/1h`. The limiter also parses rates without one, such
/// as a limit on work in flight or `not included`, but no limit here can use those.
pub fn repeating(text: &str) -> anyhow::Result<Rate> {
    let rate: Rate = text.parse()?;
    ensure!(
        !rate.window().is_zero(),
        "expected a rate that repeats, such as 5/1h or 20/calendar day"
    );
    Ok(rate)
}

/// Parses the rate of a guard.
fn failures(text: &str) -> anyhow::Result<Rate> {
    let rate = repeating(text)?;
    ensure!(
        rate.burst().is_none(),
        "this limit counts failures up to a lock, so it takes no burst"
    );
    Ok(rate)
}

/// `None` means `off`. The alias hides the `Option` from clap, which would otherwise treat the flag
/// as optional and expect its parser to return a plain `Rate`.
type RateOrOff = Option<Rate>;

fn or_off(text: &str, parse: fn(&str) -> anyhow::Result<Rate>) -> anyhow::Result<RateOrOff> {
    if text.eq_ignore_ascii_case("off") { Ok(None) } else { parse(text).map(Some) }
}
