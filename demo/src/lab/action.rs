//! What a visitor can ask the lab to do, and which of those things can happen at the same time.

use super::{mode::Mode, surface::Surface, system::Step, traffic::Traffic};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Step(Step),
    /// Starts a new system. With no mode, the surface has the one that was last chosen for it.
    Choose(Surface, Option<Mode>),
    /// Shows the page of the tour that has this index. Page 0 is the introduction.
    Tour(usize),
    TourBack,
    Compare,
    Reset,
    /// Chooses the surface, and sends the attacker and the user. Only scripts post this.
    Round(Surface),
    /// Sends the same attacker again if sign-in is shown, and is otherwise a round of sign-in. Only
    /// scripts post this.
    GuessAgain,
}

impl Action {
    /// `path` is what follows `/lab/` in the URL.
    pub fn parse(path: &str) -> Option<Self> {
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            ["attack"] => Self::Step(Step::Send(Traffic::Attack)),
            ["user"] => Self::Step(Step::Send(Traffic::User)),
            ["restart-a"] => Self::Step(Step::Restart(0)),
            ["restart-b"] => Self::Step(Step::Restart(1)),
            ["kill"] => Self::Step(Step::KillRedis),
            ["restart"] => Self::Step(Step::StartRedis),
            ["freeze"] => Self::Step(Step::FreezeRedis),
            ["thaw"] => Self::Step(Step::ThawRedis),
            ["surface", surface] => Self::Choose(surface.parse().ok()?, None),
            ["mode", surface, mode] => {
                Self::Choose(surface.parse().ok()?, Some(mode.parse().ok()?))
            }
            ["tour", "again"] => Self::Tour(0),
            ["tour", "back"] => Self::TourBack,
            // The number is that of the page on which "Next" was pressed.
            ["tour", previous_page] => {
                Self::Tour(previous_page.parse::<usize>().ok()?.checked_add(1)?)
            }
            ["compare"] => Self::Compare,
            ["reset"] => Self::Reset,
            ["guess-elsewhere"] => Self::Round(Surface::Auth),
            ["mail"] => Self::Round(Surface::Email),
            ["api"] => Self::Round(Surface::Api),
            ["guess"] => Self::GuessAgain,
            _ => return None,
        })
    }

    /// A fault can happen in the middle of traffic, and a reset at any time. Anything else would
    /// spoil what the running action measures.
    pub fn can_start_during(self, running: Self) -> bool {
        self == Self::Reset || (self.is_fault() && running.is_traffic())
    }

    fn is_traffic(self) -> bool {
        matches!(self, Self::Step(Step::Send(_)) | Self::Round(_) | Self::GuessAgain)
    }

    fn is_fault(self) -> bool {
        matches!(self, Self::Step(_)) && !self.is_traffic()
    }

    pub fn needs_redis(self) -> bool {
        match self {
            Self::Step(Step::Send(_) | Step::Restart(_)) => false,
            Self::Step(_) | Self::Choose(_, Some(_)) | Self::Compare => true,
            _ => false,
        }
    }

    /// What the page says while the action runs.
    pub fn progress(self) -> &'static str {
        match self {
            Self::Step(Step::Send(_)) | Self::Round(_) | Self::GuessAgain => "Sending requests",
            Self::Step(Step::Restart(_)) => "Restarting the server",
            Self::Step(_) => "Waiting for the servers to notice",
            Self::Choose(..) => "Starting two new servers",
            Self::Tour(_) | Self::TourBack => "Playing this part of the tour",
            Self::Compare => "Comparing the modes",
            Self::Reset => "Resetting",
        }
    }
}
