//! The one record of what happened to a system. Every mark, figure and caption is made from it.

use std::{
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::state::{Entry, Outcome, Sender};
use parking_lot::Mutex;

use super::{mode::Mode, surface::Surface};

/// A system takes no further steps once its record has this many entries.
const MOST_ENTRIES: usize = 300;

pub(super) type SharedRecord = Arc<Mutex<Record>>;

#[derive(Clone)]
pub(super) struct Record {
    pub surface: Surface,
    pub mode: Mode,
    pub entries: Vec<Entry>,
    /// What each server last said about itself.
    pub servers: [Health; 2],
    pub locks_in_database: u64,
    /// In how many windows of the limit the attacker has been served.
    pub attacker_windows: usize,
    attacker_window: Option<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Starting,
    RedisUp,
    RedisDown,
    /// The server was started without a Redis.
    NoRedis,
    Stopped,
}

/// What became of a request, before the record has judged whether that was right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Served,
    /// The password was checked and was wrong, which started a lock of this length.
    StartedLock(Duration),
    Refused,
    /// The request was accepted, but its reset link is waiting in the outbox.
    HeldBack,
}

/// The count that one perfect limiter would keep of the attacker, through all outages and restarts.
#[derive(Clone)]
struct Window {
    end: Instant,
    served: usize,
}

impl Record {
    pub fn new(surface: Surface, mode: Mode) -> Self {
        Self {
            surface,
            mode,
            entries: Vec::new(),
            servers: [Health::Starting; 2],
            locks_in_database: 0,
            attacker_windows: 0,
            attacker_window: None,
        }
    }

    pub fn shared(self) -> SharedRecord {
        Arc::new(Mutex::new(self))
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= MOST_ENTRIES
    }

    pub fn is_redis_down(&self) -> bool {
        let is_about_redis = |entry: &&Entry| matches!(entry, Entry::RedisDown | Entry::RedisUp);
        self.entries.iter().rfind(is_about_redis) == Some(&Entry::RedisDown)
    }

    /// The outcomes of one sender's requests.
    pub fn outcomes(&self, of: Sender) -> impl Iterator<Item = Outcome> {
        self.entries.iter().filter_map(move |entry| entry.outcome_of(of))
    }

    /// How many of the sender's requests were served, whether or not within the limit and in time.
    pub fn served(&self, sender: Sender) -> usize {
        self.outcomes(sender).filter(|outcome| outcome.is_served()).count()
    }

    pub fn requests(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, Entry::Request { .. })).count()
    }

    pub fn requests_that_wrote(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| matches!(entry, Entry::Request { wrote: true, .. }))
            .count()
    }

    /// How many of the sender's requests were served beyond the limit, turned away or delayed.
    pub fn cost(&self, sender: Sender) -> usize {
        self.outcomes(sender).filter(|outcome| outcome.is_cost()).count()
    }

    /// Adds a request, and returns the index of its entry. `time` runs from its sending to its answer, and
    /// `wrote` is whether it changed a count in the database.
    pub fn add_request(
        &mut self,
        sender: Sender,
        server: usize,
        time: Range<Instant>,
        answer: Answer,
        wrote: bool,
    ) -> usize {
        let outcome = match answer {
            Answer::HeldBack => Outcome::HeldBack,
            Answer::Refused if sender.is_honest() => Outcome::TurnedAway,
            Answer::Refused => Outcome::Refused,
            _ if sender == Sender::Attacker => self.count_for_the_attacker(time),
            // Only the attacker sends more requests than the limit allows.
            _ => Outcome::Served,
        };
        let index = self.entries.len();
        self.entries.push(Entry::Request { sender, server, outcome, wrote });
        if let Answer::StartedLock(length) = answer {
            self.entries.push(Entry::Lock { sender, server, seconds: length.as_secs() });
        }
        index
    }

    /// Counts a request of the attacker's that was served.
    fn count_for_the_attacker(&mut self, time: Range<Instant>) -> Outcome {
        let facts = self.surface.facts();
        self.attacker_window.take_if(|window| window.end <= time.end);
        let window = self.attacker_window.get_or_insert_with(|| {
            self.attacker_windows += 1;
            Window { end: time.start + facts.window, served: 0 }
        });
        window.served += 1;
        if window.served > facts.limit { Outcome::BeyondTheLimit } else { Outcome::Served }
    }

    /// Notes that the reset link of the request at `index`, which was held back, has arrived.
    pub fn link_arrived(&mut self, index: usize) {
        if let Some(Entry::Request { outcome, .. }) = self.entries.get_mut(index) {
            *outcome = Outcome::Late;
        }
    }

    pub fn add_restart(&mut self, server: usize) {
        self.servers[server] = Health::Starting;
        self.entries.push(Entry::Restart { server });
    }

    /// An outage begins when one server reports it, and ends when all that are running have Redis
    /// again. Each report of an outage is an alert: see `CatracaStoreDown` in `deploy/alerts.yml`.
    pub fn note_health(&mut self, server: usize, health: Health) {
        let before = std::mem::replace(&mut self.servers[server], health);
        if health == Health::RedisDown && before != Health::RedisDown {
            if !self.is_redis_down() {
                self.entries.push(Entry::RedisDown);
            }
            self.entries.push(Entry::Alert { server });
        }
        let all_have_redis =
            self.servers.iter().all(|health| matches!(health, Health::RedisUp | Health::Stopped));
        if health == Health::RedisUp && all_have_redis && self.is_redis_down() {
            self.entries.push(Entry::RedisUp);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_attacker_has_the_whole_limit_again_in_the_next_window() {
        let mut record = Record::new(Surface::Api, Mode::ALLOW);
        record.note_health(0, Health::RedisDown);
        let start = Instant::now();
        for (second, requests) in [(0, 9), (3599, 3), (3600, 10)] {
            let now = start + Duration::from_secs(second);
            for _ in 0..requests {
                record.add_request(Sender::Attacker, 0, now..now, Answer::Served, false);
            }
        }

        assert_eq!((record.cost(Sender::Attacker), record.attacker_windows), (2, 2));
    }

    #[test]
    fn an_outage_ends_although_one_server_has_stopped() {
        let mut record = Record::new(Surface::Api, Mode::ALLOW);
        record.note_health(0, Health::RedisDown);
        record.note_health(1, Health::Stopped);
        assert!(record.is_redis_down());
        record.note_health(0, Health::RedisUp);
        assert!(!record.is_redis_down());
    }
}
