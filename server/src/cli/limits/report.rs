//! The output of `catraca limits`, as text or as JSON.

use std::{
    io::{self, Write, stdout},
    time::SystemTime,
};

use limiter::{Key, LockPeriod, Source};
use serde_json::{Value, json};
use words::spoken;

use crate::{db::Time, overrides::Override, support::CounterState};

#[derive(Default)]
pub(super) struct Report {
    /// The lines that come first, such as what the command has changed.
    pub summary: Vec<String>,
    pub counters: Option<Vec<Found>>,
    pub locks: Option<Vec<RunningLock>>,
    pub overrides: Option<Vec<Override>>,
    pub address_locks: Option<Vec<RunningLock>>,
    /// A sentence for each store that could not be used.
    pub unseen: Vec<String>,
    /// Whether the command made a change that could not be recorded in the database.
    pub is_only_in_redis: bool,
}

/// The state of one counter, after any change that the command made.
pub(super) struct Found {
    pub subject: String,
    pub state: CounterState,
    pub lock: Option<LockPeriod>,
    /// `None` if the servers' count could not be seen.
    pub remaining: Option<u32>,
}

pub(super) struct RunningLock {
    policy: String,
    subject: String,
    pub period: LockPeriod,
}

impl Report {
    /// Prints the report, and then the `advice`, if there is any.
    pub fn print(&self, advice: Option<&str>) -> io::Result<()> {
        let mut lines = self.summary.clone();
        lines.extend(self.counters.iter().flatten().map(Found::line));
        lines.extend(self.locks.iter().flatten().map(RunningLock::line));
        if self.locks.as_ref().is_some_and(Vec::is_empty) {
            lines
                .push("No lock or block is running on an address, a browser or an account.".into());
        }
        if let Some(overrides @ [_, ..]) = self.overrides.as_deref() {
            lines.push("\nOverrides:".into());
            lines.extend(overrides.iter().map(override_line));
        }
        if let Some(locks @ [_, ..]) = self.address_locks.as_deref() {
            lines.push(
                "\nTries on this account locked these addresses, which may be an attacker's:"
                    .into(),
            );
            for lock in locks {
                lines.push(lock.line());
                lines.push(format!("  to lift it: catraca limits unlock --ip {}", lock.subject));
            }
        }
        lines.extend(advice.map(|advice| format!("\n{advice}")));
        print(lines.join("\n").trim_start())
    }

    pub fn print_json(&self) -> io::Result<()> {
        let mut report = json!({ "unseen": self.unseen });
        if let Some(counters) = &self.counters {
            report["counters"] = counters.iter().map(Found::json).collect();
        }
        if let Some(overrides) = &self.overrides {
            report["overrides"] = overrides.iter().map(override_json).collect();
        }
        for (name, locks) in [("locks", &self.locks), ("address_locks", &self.address_locks)] {
            if let Some(locks) = locks {
                report[name] = locks.iter().map(RunningLock::json).collect();
            }
        }
        print(&format!("{report:#}"))
    }
}

/// Unlike `println!`, this ignores a closed pipe, since a long list is often piped into `head`.
fn print(text: &str) -> io::Result<()> {
    match writeln!(stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

impl Found {
    fn line(&self) -> String {
        let CounterState { policy, source, wait, next_lock, .. } = &self.state;
        let is_blocked = *source == Source::Blocked || self.lock.is_some_and(|lock| lock.step == 0);
        let state = match wait.map(spoken) {
            Some(wait) if is_blocked => format!("blocked for {wait}"),
            Some(wait) if next_lock.is_some() => format!("locked for {wait}"),
            Some(wait) => format!("refused for {wait}"),
            None if *source == Source::Exempt => "exempt".into(),
            None => match self.remaining {
                Some(remaining) => format!("{remaining} of {} left", policy.rate().capacity()),
                None => "no lock; count unknown".into(),
            },
        };
        let next_lock =
            next_lock.map_or(String::new(), |length| format!("; next lock {}", spoken(length)));
        format!("{:<9} {}  {state}{next_lock}", policy.name(), self.subject)
    }

    fn json(&self) -> Value {
        let CounterState { policy, source, wait, next_lock, .. } = &self.state;
        json!({
            "policy": policy.name(),
            "subject": self.subject,
            "limit": policy.rate().capacity(),
            "remaining": self.remaining.or(wait.map(|_| 0)),
            "exempt": *source == Source::Exempt,
            "retry_after": wait.map(|wait| wait.as_secs()),
            "lock": self.lock.map(period_json),
            "next_lock_seconds": next_lock.map(|length| length.as_secs()),
        })
    }
}

impl RunningLock {
    pub fn new(policy: &str, key: &Key, period: LockPeriod) -> Self {
        Self { policy: policy.into(), subject: key.to_string(), period }
    }

    fn line(&self) -> String {
        let LockPeriod { since, until, step, .. } = self.period;
        let what = if step == 0 { "blocked".into() } else { format!("locked, step {step},") };
        let (since, until) = (Time::from(since), Time::from(until));
        format!("{:<9} {}  {what} since {since} until {until}", self.policy, self.subject)
    }

    fn json(&self) -> Value {
        let mut lock = period_json(self.period);
        (lock["policy"], lock["subject"]) = (json!(self.policy), json!(self.subject));
        lock
    }
}

fn period_json(LockPeriod { since, until, step, .. }: LockPeriod) -> Value {
    let time = |time: SystemTime| Time::from(time).rfc3339();
    let kind = if step == 0 { "block" } else { "lock" };
    json!({ "kind": kind, "since": time(since), "until": time(until), "step": step })
}

pub(super) fn override_line(one: &Override) -> String {
    let rate = one.rate().map_or(String::new(), |rate| format!("{rate} "));
    let until = one.ends_at.map_or(String::new(), |end| format!(" until {end}"));
    format!("{:<9} {}  {rate}since {}{until}", one.kind(), one.subject, one.set_at)
}

fn override_json(one: &Override) -> Value {
    json!({
        "kind": one.kind().to_string(),
        "subject": one.subject.to_string(),
        "rate": one.rate(),
        "since": one.set_at.rfc3339(),
        "until": one.ends_at.map(Time::rfc3339),
    })
}
