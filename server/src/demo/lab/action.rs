//! What each button does.

use anyhow::{Context, Result, ensure};
use app::islands::lab::RedisState;
use limiter::Outage;

use super::{
    stage::{Fault, Stage},
    surface::{MODES, Surface},
    tour,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Play(Surface),
    SameGuesser,
    Choose(Surface, Outage),
    Strike(Fault),
    RestartServer(usize),
    Compare,
    TourStep(usize),
    TourBack,
    TourAgain,
    Reset,
}

impl Action {
    /// From its path under `/lab/`.
    pub fn parse(path: &str) -> Option<Self> {
        Some(match path.split('/').collect::<Vec<_>>()[..] {
            ["guess-elsewhere"] => Self::Play(Surface::Auth),
            ["guess"] => Self::SameGuesser,
            ["mail"] => Self::Play(Surface::Email),
            ["api"] => Self::Play(Surface::Api),
            ["mode", surface, mode] => Self::Choose(surface.parse().ok()?, mode.parse().ok()?),
            ["kill"] => Self::Strike(Fault::Kill),
            ["freeze"] => Self::Strike(Fault::Freeze),
            ["thaw"] => Self::Strike(Fault::Thaw),
            ["restart"] => Self::Strike(Fault::Restart),
            ["restart-a"] => Self::RestartServer(0),
            ["restart-b"] => Self::RestartServer(1),
            ["compare"] => Self::Compare,
            ["tour", "back"] => Self::TourBack,
            ["tour", "again"] => Self::TourAgain,
            ["tour", step] => Self::TourStep(step.parse().ok()?),
            ["reset"] => Self::Reset,
            _ => return None,
        })
    }

    pub fn doing(self) -> &'static str {
        match self {
            Self::Play(_) | Self::SameGuesser => "Sending requests",
            Self::Choose(..) | Self::RestartServer(_) => "Restarting",
            Self::Strike(_) => "Waiting for the servers to notice",
            Self::Compare => "Comparing the modes",
            Self::TourStep(_) | Self::TourBack | Self::TourAgain => "Taking a step of the tour",
            Self::Reset => "Resetting",
        }
    }

    pub async fn perform(self, stage: &Stage) -> Result<()> {
        let (mut modes, redis) = {
            let board = stage.board.lock();
            (board.modes, board.redis)
        };
        match self {
            Self::Play(surface) => {
                stage.board.lock().guesser.take_if(|_| surface == Surface::Auth);
                stage.play(surface).await?;
            }
            Self::SameGuesser => {
                stage.play(Surface::Auth).await?;
            }
            Self::Choose(surface, mode) => {
                modes[surface as usize] = mode;
                stage.choose(modes).await?;
            }
            Self::Strike(fault) => {
                stage.strike(fault).await?;
                stage.settle().await?;
            }
            Self::RestartServer(server) => stage.restart(server).await?,
            Self::Compare => {
                stage.board.lock().comparison.clear();
                for mode in MODES {
                    stage.set_up(true, [mode; 3]).await?;
                    let rounds = stage.play_all().await?;
                    stage.board.lock().comparison.push(rounds);
                }
                stage.set_up(redis != RedisState::Running, modes).await?;
            }
            Self::TourStep(number) => {
                let step = tour::steps(redis).get(number).context("The tour has no such step.")?;
                ensure!(number <= stage.board.lock().tour.len(), "The tour has not come that far.");
                let rounds = step.take(stage).await?;
                let mut board = stage.board.lock();
                board.tour.truncate(number);
                board.tour.push(rounds);
            }
            Self::TourBack => drop(stage.board.lock().tour.pop()),
            Self::TourAgain => stage.board.lock().tour.clear(),
            Self::Reset => stage.reset().await?,
        }
        Ok(())
    }
}
