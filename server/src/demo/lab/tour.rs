use app::islands::lab::{Control, RedisState, Tour};

use super::Action;

pub(super) struct Step {
    pub action: Action,
    button: &'static str,
    lesson: &'static str,
    who_pays: &'static str,
}

const INTRODUCTION: &str = "Three limits share one Redis. Each step sends real requests through \
    the real routes, from made-up addresses. First meet each limit, then take Redis away.";

const STEPS: [Step; 11] = [
    Step {
        action: Action::Guess,
        button: "Guess passwords",
        lesson: "The failure that reached the limit started a lock. After it, no guess was even hashed.",
        who_pays: "the guesser, and any stranger on the same address. Known browsers still get in.",
    },
    Step {
        action: Action::Mail,
        button: "Flood a mailbox",
        lesson: "Mail up to the limit reached the inbox. The rest was refused, with the time to wait.",
        who_pays: "whoever asked for too much. Links and security notices would wait instead.",
    },
    Step {
        action: Action::Api,
        button: "Hammer the API",
        lesson: "Calls up to the limit were served, and the rest got a 429 with Retry-After.",
        who_pays: "the one noisy client. Every other has its own budget.",
    },
    Step {
        action: Action::Kill,
        button: "Kill Redis",
        lesson: "That was a SIGKILL. Three write probes failed, the breaker opened, and store_down was raised.",
        who_pays: "whoever is on call. For everyone else, it depends on the lane.",
    },
    Step {
        action: Action::Guess,
        button: "Guess again",
        lesson: "Still locked. This server remembers what it last knew, so the outage frees nobody.",
        who_pays: "still the guesser.",
    },
    Step {
        action: Action::GuessElsewhere,
        button: "Guess from a new address",
        lesson: "A new address is counted in memory, and ends in a lock just the same.",
        who_pays: "the accounts, a little: each server counts alone, so two would allow twice the guesses.",
    },
    Step {
        action: Action::Mail,
        button: "Flood the mailbox again",
        lesson: "Every mail went out unmetered, though this recipient was over the limit.",
        who_pays: "the recipient's inbox and our name as a sender, so that no reset link is held back.",
    },
    Step {
        action: Action::Api,
        button: "Hammer the API again",
        lesson: "Every call was served, unmetered, and nobody waited for Redis.",
        who_pays: "our servers and database, so that our outage does not become the customers'.",
    },
    Step {
        action: Action::Restart,
        button: "Restart Redis, empty",
        lesson: "The limiter found Redis by itself, wrote its locks back, and raised store_up.",
        who_pays: "nobody new. The counts of mail and API calls are lost, and start from zero.",
    },
    Step {
        action: Action::Guess,
        button: "Guess once more",
        lesson: "The lock that began during the outage is now in Redis, where every server sees it.",
        who_pays: "the guesser, to the end of the lock.",
    },
    Step {
        action: Action::Api,
        button: "Hammer the API once more",
        lesson: "Limits are exact again, with no restart. Now try it yourself: freeze Redis in the middle of a flood.",
        who_pays: "the noisy client, as at the start.",
    },
];

/// Without a Redis to break, the tour ends when it has met the three limits.
pub(super) fn steps(redis: RedisState) -> &'static [Step] {
    if redis == RedisState::Missing { &STEPS[..3] } else { &STEPS }
}

pub(super) fn after(done: usize, redis: RedisState) -> Tour {
    let steps = steps(redis);
    let last = done.checked_sub(1).and_then(|last| steps.get(last));
    let next = steps.get(done);
    Tour {
        done,
        steps: steps.len(),
        lesson: last.map_or(INTRODUCTION, |step| step.lesson).into(),
        who_pays: last.map(|step| step.who_pays.into()),
        next: next.map(|step| Control::new(step.button, &format!("tour/{done}"))),
    }
}
