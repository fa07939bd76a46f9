//! What the lab has seen so far.

use std::collections::VecDeque;

use app::islands::lab::{LabEvent, RedisState, Second, Tally};
use serde_json::Value;

const SECONDS_KEPT: usize = 40;
const EVENTS_KEPT: usize = 50;

#[derive(Clone, Copy)]
pub(super) enum Surface {
    Auth,
    Email,
    Api,
}

pub(super) struct Board {
    pub redis: RedisState,
    /// How many steps of the tour are done.
    pub tour_step: usize,
    pub events: VecDeque<LabEvent>,
    figures: [Figures; 3],
}

#[derive(Clone)]
pub(super) struct Figures {
    pub total: Tally,
    pub history: VecDeque<Second>,
}

impl Board {
    pub fn new(redis: RedisState) -> Self {
        let history = vec![Second::default(); SECONDS_KEPT].into();
        let empty = Figures { total: Tally::default(), history };
        Self {
            redis,
            tour_step: 0,
            events: VecDeque::new(),
            figures: [(); 3].map(|()| empty.clone()),
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.redis);
    }

    pub fn figures(&self, surface: Surface) -> &Figures {
        &self.figures[surface as usize]
    }

    pub fn count(&mut self, surface: Surface, answer: Tally) {
        let figures = &mut self.figures[surface as usize];
        figures.total += answer;
        if let Some(now) = figures.history.back_mut() {
            now.tally += answer;
        }
    }

    pub fn next_second(&mut self, redis_down: bool) {
        for Figures { history, .. } in &mut self.figures {
            history.pop_front();
            history.push_back(Second { tally: Tally::default(), redis_down });
        }
    }

    pub fn add_event(&mut self, event: &Value) {
        let text = |field: &str| {
            event[field].as_str().map_or_else(|| event[field].to_string(), Into::into)
        };
        let detail = match text("event").as_str() {
            "unlocked" => return,
            "locked" => format!("{} locked {}", text("policy"), text("subject")),
            "violation" => {
                format!("{} refused {} × {}", text("policy"), text("subject"), text("count"))
            }
            "store_down" => text("policies"),
            "store_up" => format!(
                "after {} ms; records written back: {}",
                text("duration_ms"),
                text("written_back")
            ),
            "store_degraded" => {
                format!("decided without Redis: {} {}", text("unmetered"), text("local"))
            }
            _ => text("message"),
        };
        let time = text("_time").get(11..19).unwrap_or_default().into();
        self.events.push_front(LabEvent { time, name: text("event"), detail });
        self.events.truncate(EVENTS_KEPT);
    }
}
