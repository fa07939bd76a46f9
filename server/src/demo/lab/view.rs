use app::islands::lab::{Control, LabState, Lane};
use limiter::{Health, Outage};

use super::{
    Lab,
    board::{Board, Surface},
    tour,
};

impl Lab {
    pub(super) fn state(&self) -> LabState {
        let board = self.board.lock();
        LabState {
            redis: board.redis,
            breaker_open: self.services.limiter.health() == Health::Down,
            lanes: [Surface::Auth, Surface::Email, Surface::Api]
                .map(|s| self.lane(&board, s))
                .into(),
            events: board.events.iter().cloned().collect(),
            tour: tour::after(board.tour_step, board.redis),
        }
    }

    fn lane(&self, board: &Board, surface: Surface) -> Lane {
        let (policy, size) = (self.traffic.policy(surface), self.traffic.burst_size(surface));
        let (name, key, controls) = match surface {
            Surface::Auth => {
                let elsewhere = Control::new("From a new address", "guess-elsewhere");
                (
                    "Auth",
                    "by IP, then a lock",
                    vec![Control::new(format!("Guess {size} times"), "guess"), elsewhere],
                )
            }
            Surface::Email => {
                ("Email", "by recipient", vec![Control::new(format!("Send {size} mails"), "mail")])
            }
            Surface::Api => {
                ("API", "by user or IP", vec![Control::new(format!("Make {size} calls"), "api")])
            }
        };
        let outage = match policy.outage() {
            Outage::Allow => "allow, and alert",
            Outage::Share => "limit in memory, to a share",
            Outage::Refuse => "refuse",
            _ => "limit in memory",
        };
        let figures = board.figures(surface);
        Lane {
            name: name.into(),
            policy: format!(
                "{}, {key}",
                words::rate(policy.rate().limit(), policy.rate().window(), policy.rate().burst())
            ),
            outage: outage.into(),
            controls,
            total: figures.total,
            history: figures.history.iter().copied().collect(),
        }
    }
}
