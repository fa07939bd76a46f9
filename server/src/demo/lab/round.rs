//! What was measured in one lane, and every sentence that the lab says about it.

use app::islands::lab::{RedisState, Score};
use limiter::Outage;

use super::surface::{Facts, Modes, Surface};

#[derive(Clone, Debug)]
pub(super) struct Round {
    pub surface: Surface,
    pub modes: Modes,
    /// `None` if it changed during the round.
    pub redis: Option<RedisState>,
    /// What the abuser had left of the limit at the start.
    pub allowance: u32,
    /// The abuser's requests that were served.
    pub served: u32,
    /// And those that were refused.
    pub refused: u32,
    /// Guesses that started a lock. They are refused, but only after they were checked.
    pub locks: u32,
    pub tries: u32,
    pub turned_away: u32,
    pub is_over: bool,
}

impl Round {
    pub fn new(surface: Surface, modes: Modes, redis: RedisState, allowance: u32) -> Self {
        Self {
            surface,
            modes,
            redis: Some(redis),
            allowance,
            served: 0,
            refused: 0,
            locks: 0,
            tries: 0,
            turned_away: 0,
            is_over: false,
        }
    }

    pub fn through(&self) -> u32 {
        self.served + self.locks.min(self.refused)
    }

    pub fn score(&self) -> Score {
        let too_many = self.through().saturating_sub(self.allowance);
        Score { too_many, tries: self.tries, turned_away: self.turned_away }
    }

    /// The conditions, the result and its footnotes.
    pub fn story(&self) -> String {
        let mode = self.modes[self.surface as usize];
        let conditions = match self.redis {
            Some(RedisState::Running) => "With Redis up".into(),
            Some(RedisState::Missing) => "With no Redis".into(),
            Some(_) => format!("With Redis down, under {mode}"),
            None => format!("With Redis up for a part of the time, under {mode}"),
        };
        let locks = match self.locks.min(self.refused) {
            0 => "",
            1 => " That includes the guess that started the lock.",
            _ => " That includes the guess that started the lock on each server.",
        };
        let link_was_refused = self.surface == Surface::Email
            && self.turned_away > 0
            && self.modes[Surface::Auth as usize] == Outage::Refuse;
        let link = if link_was_refused {
            " Asking for a link follows the mode of Sign-in, which was refuse."
        } else {
            ""
        };
        format!("{conditions}, {}{locks} {}{link}", self.of_the_abuser(), self.of_the_honest())
    }

    pub fn result(&self) -> String {
        format!("{} {}", self.of_the_abuser(), self.of_the_honest())
    }

    pub fn who_paid(&self) -> String {
        let (Facts { victim, honest, .. }, score) = (self.surface.facts(), self.score());
        let (too_many, failed) = (
            format!("{victim} ({} too many)", score.too_many),
            format!("{honest} ({} of {} turned away)", score.turned_away, score.tries),
        );
        match (score.too_many, score.turned_away) {
            (0, 0) => "only the abuser".into(),
            (_, 0) => too_many,
            (0, _) => failed,
            _ => format!("{too_many} and {failed}"),
        }
    }

    fn of_the_abuser(&self) -> String {
        let (sent, abuse) = (self.served + self.refused, self.surface.facts().abuse);
        format!(
            "{} of {sent} {abuse} got through, where the limit left {}.",
            self.through(),
            self.allowance
        )
    }

    fn of_the_honest(&self) -> String {
        let honest = self.surface.facts().honest.replacen("the", "The", 1);
        match (self.turned_away, self.tries) {
            (0, _) => format!("{honest} was not turned away."),
            (_, 1) => format!("{honest} was turned away."),
            (failed, tries) => format!("{honest} was turned away {failed} of {tries} times."),
        }
    }
}
