//! The tour. A step sets up all that it needs. Its lesson tells what was set up and how things work,
//! and only its rounds tell what happened.

use anyhow::Result;
use app::islands::lab::{Control, RedisState, Tour};
use limiter::Outage;

use super::{
    round::Round,
    stage::Stage,
    surface::{DEFAULT_MODES, SURFACES, Surface},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Meet,
    Kill,
    Forget,
    Refuse,
    Recap,
}

const STEPS: [Step; 5] = [Step::Meet, Step::Kill, Step::Forget, Step::Refuse, Step::Recap];

/// Without a Redis to break, the tour ends when it has met the three limits.
pub(super) fn steps(redis: RedisState) -> &'static [Step] {
    if redis == RedisState::Missing { &STEPS[..1] } else { &STEPS }
}

impl Step {
    pub async fn take(self, stage: &Stage) -> Result<Vec<Round>> {
        let modes = if self == Self::Refuse { [Outage::Refuse; 3] } else { DEFAULT_MODES };
        stage.set_up(!matches!(self, Self::Meet | Self::Recap), modes).await?;
        match self {
            Self::Meet | Self::Kill | Self::Refuse => stage.play_all().await,
            Self::Forget => {
                // The visitor may have played since the last step, so it locks a guesser of its own.
                stage.board.lock().guesser = None;
                stage.play(Surface::Auth).await?;
                stage.restart(1).await?;
                Ok(vec![stage.play(Surface::Auth).await?])
            }
            Self::Recap => Ok(Vec::new()),
        }
    }

    pub fn button(self) -> &'static str {
        match self {
            Self::Meet => "Start the tour",
            Self::Kill => "Kill Redis",
            Self::Forget => "Restart a server",
            Self::Refuse => "Refuse everything",
            Self::Recap => "See who paid",
        }
    }

    fn heading_and_lesson(self, redis: RedisState) -> (&'static str, &'static str) {
        match self {
            Self::Meet if redis == RedisState::Missing => (
                "With no Redis",
                "The two servers have nowhere to share a count, so each counts alone.",
            ),
            Self::Meet => (
                "With Redis up",
                "Requests took turns between two servers, which share each count in Redis.",
            ),
            Self::Kill => (
                "With Redis killed",
                "Each lane fell back on its default mode. For Sign-in, each server counts alone. Email and the API count nothing.",
            ),
            Self::Forget => (
                "The same guesser, again",
                "With Redis down, a guesser used up the limit. Then server B was restarted, and the guesser came back. \
                 A restart forgets counts, but locks are kept in the database.",
            ),
            Self::Refuse => (
                "The same outage, refusing",
                "Every lane was set to refuse what it cannot count. It cannot tell an abuser from anyone else.",
            ),
            Self::Recap => (
                "Who paid for the outage",
                "The tour has brought Redis and the defaults back. Now choose modes yourself, or compare all four below.",
            ),
        }
    }
}

/// `done` has the rounds of each step that was taken.
pub(super) fn view(done: &[Vec<Round>], redis: RedisState) -> Tour {
    let steps = steps(redis);
    let next = match steps.get(done.len()) {
        Some(step) => Control::new(step.button(), &format!("tour/{}", done.len())),
        None => Control::new("Take the tour again", "tour/0"),
    };
    let named = |surface: Surface, text| (surface.facts().name.into(), text);
    let Some((step, rounds)) = steps.iter().zip(done).next_back() else {
        return Tour {
            heading: "Three limits, two servers, one Redis".into(),
            lesson: "In each lane an abuser and an honest user send real requests. When Redis is down, somebody has to pay.".into(),
            findings: SURFACES.map(|surface| named(surface, surface.facts().policy.into())).into(),
            next,
            can_go_back: false,
        };
    };
    let findings = if *step == Step::Recap {
        let both = done[Step::Kill as usize].iter().zip(&done[Step::Refuse as usize]);
        both.map(|(default, refusing)| {
            named(
                default.surface,
                format!(
                    "by default, {}. When refusing, {}.",
                    default.who_paid(),
                    refusing.who_paid()
                ),
            )
        })
        .collect()
    } else {
        rounds.iter().map(|round| named(round.surface, round.result())).collect()
    };
    let (heading, lesson) = step.heading_and_lesson(redis);
    let heading = format!("{} of {}: {heading}", done.len(), steps.len());
    Tour { heading, lesson: lesson.into(), findings, next, can_go_back: true }
}
