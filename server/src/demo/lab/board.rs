//! What the lab has seen so far.

use std::collections::VecDeque;

use app::islands::lab::{LabEvent, RedisState};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cast::Person,
    round::Round,
    surface::{DEFAULT_MODES, Modes, Surface},
};

const EVENTS_KEPT: usize = 50;

pub(super) struct Board {
    pub redis: RedisState,
    pub modes: Modes,
    /// The last of each lane, which may still be running.
    pub rounds: [Option<Round>; 3],
    pub guesser: Option<Guesser>,
    /// The rounds of each step that is done.
    pub tour: Vec<Vec<Round>>,
    /// The rounds of each mode that has been played.
    pub comparison: Vec<Vec<Round>>,
    pub events: VecDeque<LabEvent>,
}

/// The one abuser who can come back.
#[derive(Clone)]
pub(super) struct Guesser {
    pub person: Person,
    pub since: Instant,
    /// Guesses that have got through.
    pub spent: u32,
}

impl Board {
    pub fn new(redis: RedisState) -> Self {
        let (rounds, tour, comparison, events) = Default::default();
        Self { redis, modes: DEFAULT_MODES, rounds, guesser: None, tour, comparison, events }
    }

    pub fn tell(&mut self, text: String) {
        self.events.push_front(LabEvent { seconds: jiff::Timestamp::now().as_second(), text });
        self.events.truncate(EVENTS_KEPT);
    }

    pub fn count(&mut self, surface: Surface, count: impl FnOnce(&mut Round)) {
        self.rounds[surface as usize].as_mut().map(count);
    }

    /// Takes in a line of a server's log. Its sums of refusals are left out: they come seconds after
    /// the lanes have shown the same.
    pub fn read(&mut self, server: &str, line: &Value) {
        let (event, subject) = (
            line["event"].as_str().unwrap_or_default(),
            line["subject"].as_str().unwrap_or_default(),
        );
        let news = match event {
            "store_down" => "noticed that Redis is down".into(),
            "store_up" => "noticed that Redis is back, and told it of its locks".into(),
            "locked" if line["policy"] == "auth" => {
                self.count(Surface::Auth, |round| round.locks += 1);
                format!("locked the guesser's address, {subject}")
            }
            _ => return,
        };
        self.tell(format!("Server {server} {news} ({event})."));
    }
}
