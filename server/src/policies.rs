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
use limiter::{Guard, Ladder, Limiter, Outage, Policy, Quota, Rate};

#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct LimitSettings {
    /// Wrong passwords from one IP address, or one known browser, before it is locked
    #[arg(long, env, default_value = "10/15m", value_parser = failures)]
    auth_limit: Rate,
    /// How long the first lock lasts, the second, and so on
    #[arg(long, env, default_value = "30m,1h,2h,4h")]
    auth_lockout: Ladder,
    /// While Redis is down: allow, limit_locally, share or refuse
    // An outage must not make guessing free.
    #[arg(long, env, default_value = "limit_locally")]
    auth_outage: Outage,

    /// Mails to one recipient, such as 5/1h, "5/1h burst 2" or "20/calendar day"
    #[arg(long, env, default_value = "5/1h", value_parser = repeating)]
    email_limit: Rate,
    /// While Redis is down: allow, limit_locally, share or refuse
    // An outage must not hold back a reset link.
    #[arg(long, env, default_value = "allow")]
    email_outage: Outage,

    /// API calls by one user, or else one IP address, such as 100/1m, "100/1m burst 20" or
    /// "500/calendar day America/Sao_Paulo"
    #[arg(long, env, default_value = "100/1m", value_parser = repeating)]
    api_limit: Rate,
    /// While Redis is down: allow, limit_locally, share or refuse
    // An outage of ours must not become the customers'.
    #[arg(long, env, default_value = "allow")]
    api_outage: Outage,

    /// Wrong passwords for one email, from anywhere, before it is locked to unknown browsers; or `off`
    #[arg(long, env, default_value = "30/1h", value_parser = |text: &str| or_off(text, failures))]
    account_limit: RateOrOff,
    /// Requests to sign up, from all addresses together; or `off`
    #[arg(long, env, default_value = "600/1h", value_parser = |text: &str| or_off(text, repeating))]
    signup_limit: RateOrOff,
    /// How many instances there are, for the outage mode `share`
    #[arg(long, env)]
    pub instances: Option<NonZeroU32>,
    /// How many keys, such as IP addresses, each limit keeps in this instance's memory. Further keys
    /// share overflow counters while Redis is down, so a flood can get them refused
    #[arg(long, env, default_value = "100000")]
    pub local_keys: NonZeroUsize,
}

pub struct Limits {
    /// By IP address.
    pub auth: Guard,
    /// By recipient.
    pub email: Quota,
    /// By user, else IP address.
    pub api: Quota,

    // These support `auth`, and have its outage mode.
    /// By IP address: asking for links, and trying them. Apart from `auth`, so it works in a lock.
    pub recovery: Quota,
    /// By known browser, in place of `auth` and `account`, so that nobody locks the owner out.
    pub browser: Guard,
    /// By email, against guesses from many addresses.
    pub account: Option<Guard>,
    /// One count for all, since each sign-up mails a stranger at our expense.
    pub signup: Option<Quota>,
}

impl Limits {
    pub fn new(limiter: &Limiter, set: &LimitSettings) -> anyhow::Result<Self> {
        let quota = |name, rate, outage| limiter.quota(Policy::new(name, rate, outage));
        let guard = |name, rate| {
            limiter.guard(Policy::new(name, rate, set.auth_outage), set.auth_lockout.clone())
        };
        let shares = [set.auth_outage, set.email_outage, set.api_outage].contains(&Outage::Share);
        ensure!(!shares || set.instances.is_some(), "the outage mode `share` needs INSTANCES");
        Ok(Self {
            auth: guard("auth", set.auth_limit)?,
            email: quota("email", set.email_limit, set.email_outage)?,
            api: quota("api", set.api_limit, set.api_outage)?,
            recovery: quota("recovery", set.auth_limit, set.auth_outage)?,
            browser: guard("browser", set.auth_limit)?,
            account: set.account_limit.map(|rate| guard("account", rate)).transpose()?,
            signup: set.signup_limit.map(|r| quota("signup", r, set.auth_outage)).transpose()?,
        })
    }

    /// Each policy in force, with what it is keyed by and its locks.
    pub fn list(&self) -> Vec<(&Policy, &'static str, Option<&Ladder>)> {
        let mut all = vec![
            (self.auth.policy(), "ip", Some(self.auth.ladder())),
            (self.email.policy(), "recipient", None),
            (self.api.policy(), "user_or_ip", None),
            (self.recovery.policy(), "ip", None),
            (self.browser.policy(), "known_browser", Some(self.browser.ladder())),
        ];
        all.extend(
            self.account.iter().map(|guard| (guard.policy(), "email", Some(guard.ladder()))),
        );
        all.extend(self.signup.iter().map(|quota| (quota.policy(), "everyone", None)));
        all
    }
}

/// The limiter has rates that no surface here can use: work in flight, a named end, and "not included".
fn repeating(text: &str) -> anyhow::Result<Rate> {
    let rate: Rate = text.parse()?;
    ensure!(
        !rate.window().is_zero(),
        "expected a rate that repeats, such as 5/1h or 20/calendar day"
    );
    Ok(rate)
}

fn failures(text: &str) -> anyhow::Result<Rate> {
    let rate = repeating(text)?;
    ensure!(
        rate.burst().is_none(),
        "this limit counts failures up to a lock, so it takes no burst"
    );
    Ok(rate)
}

/// Under its own name, clap would take an `Option` for a flag that may be left out.
type RateOrOff = Option<Rate>;

fn or_off(text: &str, parse: fn(&str) -> anyhow::Result<Rate>) -> anyhow::Result<RateOrOff> {
    if text.trim().eq_ignore_ascii_case("off") { Ok(None) } else { parse(text).map(Some) }
}
