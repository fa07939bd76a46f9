//! Every limit, and who suffers when Redis is down.

use clap::Args;
use limiter::{
    ConfigError, Guard, Ladder, Limiter,
    Outage::{Allow, LimitLocally},
    Policy, Quota, Rate,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Limits")]
pub struct LimitSettings {
    /// Wrong passwords from one IP address, or one known browser, before it is locked
    #[arg(long, env, default_value = "10/15m")]
    auth_limit: Rate,
    /// How long the first lock lasts, the second, and so on
    #[arg(long, env, default_value = "30m,1h,2h,4h")]
    auth_lockout: Ladder,
    /// Wrong passwords for one email, from anywhere, before it is locked to unknown browsers; or `off`
    #[arg(long, env, default_value = "30/1h", value_parser = rate_or_off)]
    account_limit: RateOrOff,
    /// Mails to one recipient
    #[arg(long, env, default_value = "5/1h")]
    email_limit: Rate,
    /// API calls by one user, or else one IP address
    #[arg(long, env, default_value = "100/1m")]
    api_limit: Rate,
}

pub struct Limits {
    /// By IP address. An outage must not make guessing free.
    pub auth: Guard,
    /// By recipient. An outage must not hold back a reset link.
    pub email: Quota,
    /// By user, else IP address. An outage of ours must not become the customers'.
    pub api: Quota,

    /// By IP address: asking for links, and trying them. Apart from `auth`, so it works in a lock.
    pub recovery: Quota,
    /// By known browser, in place of `auth` and `account`, so that nobody locks the owner out.
    pub browser: Guard,
    /// By email, against guesses from many addresses.
    pub account: Option<Guard>,
}

impl Limits {
    pub fn new(limiter: &Limiter, set: &LimitSettings) -> Result<Self, ConfigError> {
        let quota = |name, rate, outage| limiter.quota(Policy::new(name, rate, outage));
        let guard = |name, rate, outage| {
            limiter.guard(Policy::new(name, rate, outage), set.auth_lockout.clone())
        };
        Ok(Self {
            auth: guard("auth", set.auth_limit, LimitLocally)?,
            email: quota("email", set.email_limit, Allow)?,
            api: quota("api", set.api_limit, Allow)?,
            recovery: quota("recovery", set.auth_limit, LimitLocally)?,
            browser: guard("browser", set.auth_limit, LimitLocally)?,
            account: set.account_limit.map(|r| guard("account", r, LimitLocally)).transpose()?,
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
        all
    }
}

/// Under its own name, clap would take an `Option` for a flag that may be left out.
type RateOrOff = Option<Rate>;

fn rate_or_off(text: &str) -> Result<RateOrOff, ConfigError> {
    if text.trim().eq_ignore_ascii_case("off") { Ok(None) } else { text.parse().map(Some) }
}
