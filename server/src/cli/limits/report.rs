//! The output of `catraca limits`, as text or as JSON.

use std::{
    io::{self, Write, stdout},
    time::SystemTime,
};

use limiter::{Key, LockPeriod};
use serde_json::{Value, json};
use words::spoken;

use crate::{db::Time, support::Standing};

#[derive(Default)]
pub(super) struct Report {
    counters: Option<Vec<Found>>,
    locks: Option<Vec<RunningLock>>,
    pub address_locks: Option<Vec<RunningLock>>,
}

/// The state of one counter, after any change that the command made.
pub(super) struct Found {
    pub subject: String,
    pub standing: Standing,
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
    pub fn of_counters(counters: Vec<Found>) -> Self {
        Self { counters: Some(counters), ..Self::default() }
    }

    pub fn of_locks(locks: Vec<RunningLock>) -> Self {
        Self { locks: Some(locks), ..Self::default() }
    }

    pub fn print(&self) -> io::Result<()> {
        let counters = self.counters.iter().flatten().map(Found::line);
        let mut lines: Vec<_> =
            counters.chain(self.locks.iter().flatten().map(RunningLock::line)).collect();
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
        if lines.is_empty() {
            lines.push("No lock or block is running.".into());
        }
        print(&lines.join("\n"))
    }

    pub fn print_json(&self, unseen: &[String]) -> io::Result<()> {
        let mut report = json!({ "unseen": unseen });
        if let Some(counters) = &self.counters {
            report["counters"] = counters.iter().map(Found::json).collect();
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
        let Standing { policy, wait, next_lock, .. } = &self.standing;
        let state = match (wait.map(spoken), self.lock) {
            (Some(wait), Some(LockPeriod { step: 0, .. })) => format!("blocked for {wait}"),
            (Some(wait), _) if next_lock.is_some() => format!("locked for {wait}"),
            (Some(wait), _) => format!("refused for {wait}"),
            (None, _) => match self.remaining {
                Some(remaining) => format!("{remaining} of {} left", policy.rate().capacity()),
                None => "no lock; count unknown".into(),
            },
        };
        let next_lock =
            next_lock.map_or(String::new(), |length| format!("; next lock {}", spoken(length)));
        format!("{:<9} {}  {state}{next_lock}", policy.name(), self.subject)
    }

    fn json(&self) -> Value {
        let Standing { policy, wait, next_lock, .. } = &self.standing;
        json!({
            "policy": policy.name(),
            "subject": self.subject,
            "limit": policy.rate().capacity(),
            "remaining": self.remaining.or(wait.map(|_| 0)),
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
