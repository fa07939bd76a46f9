//! The pages of the tour. Each page starts a new system and takes its own steps, so the pages work in
//! any order. A lesson says what was done and how the mode works, and leaves the figures to the captions.

use super::{machines::NO_REDIS, mode::Mode, surface::Surface, system::Step, traffic::Traffic};

const ATTACK: Step = Step::Send(Traffic::Attack);
const USER: Step = Step::Send(Traffic::User);
const KILL: Step = Step::KillRedis;

pub(super) struct Page {
    pub heading: &'static str,
    /// One paragraph, or several.
    pub lesson: &'static [&'static str],
    pub scene: Scene,
}

/// What a page plays.
#[derive(PartialEq)]
pub(super) struct Scene {
    pub surface: Surface,
    pub mode: Mode,
    pub steps: &'static [Step],
}

pub(super) fn pages(has_redis: bool) -> &'static [Page] {
    if has_redis { &WITH_REDIS } else { &WITHOUT_REDIS }
}

const SIGN_IN: Scene = Scene { surface: Surface::Auth, mode: Mode::LIMIT_LOCALLY, steps: &[] };
const API: Scene =
    Scene { surface: Surface::Api, mode: Mode::ALLOW, steps: &[KILL, ATTACK, ATTACK, USER] };
const ATTACKS_AROUND_A_RESTART: &[Step] = &[KILL, ATTACK, Step::Restart(0), ATTACK];

const WITH_REDIS: [Page; 9] = [
    Page {
        heading: "Take the tour, or try it yourself",
        lesson: &[
            "A rate limit caps each client's requests. Two real servers, A and B, keep the counts in \
             Redis. Kill it, send requests, and see who suffers. Each request gets a mark below.",
        ],
        scene: SIGN_IN,
    },
    Page {
        heading: "Redis is up, and the limit holds",
        lesson: &[
            "The attacker tried both servers, but they keep one count, in Redis. Time runs to the right.",
        ],
        scene: Scene { steps: &[ATTACK, USER], ..SIGN_IN },
    },
    Page {
        heading: "On sign-in, each server keeps its own count",
        lesson: &[
            "That is the default while Redis is down. Each allows the whole limit, so they serve \
             too many guesses (triangles). Both alert an engineer (bells).",
        ],
        scene: Scene { steps: &[KILL, ATTACK, USER], ..SIGN_IN },
    },
    Page {
        heading: "A restart forgets the count",
        lesson: &[
            "Server A restarted, and gave the attacker a new allowance. The attack ended when \
             server B had counted ten guesses and locked it out.",
        ],
        scene: Scene { steps: ATTACKS_AROUND_A_RESTART, ..SIGN_IN },
    },
    Page {
        heading: "The database stays exact, at a cost",
        lesson: &[
            "The same outage and restart no longer change the count. But each counted guess \
             writes to the database (boxes), even while Redis is up.",
        ],
        scene: Scene { mode: Mode::Database, steps: ATTACKS_AROUND_A_RESTART, ..SIGN_IN },
    },
    Page {
        heading: "Splitting the limit hurts the user",
        lesson: &[
            "Each server allows half the limit. That stops the attacker, but five typos on one \
             server now lock the user out (the cross).",
        ],
        scene: Scene { mode: Mode::SHARE, steps: &[KILL, ATTACK, USER], ..SIGN_IN },
    },
    Page {
        heading: "Email's default is to send everything",
        lesson: &[
            "No mail is counted, so one mailbox gets all the spam. But the user's reset link \
             arrives at once, and that matters more.",
        ],
        scene: Scene { surface: Surface::Email, mode: Mode::ALLOW, steps: &[KILL, ATTACK, USER] },
    },
    Page {
        heading: "The API's default is to serve everyone",
        lesson: &[
            "No call is counted, so the attacker loads our servers. But no customer's program stops.",
        ],
        scene: API,
    },
    Page {
        heading: "Who pays while Redis is down",
        lesson: &[
            "On sign-in, an attacked account pays: more guesses reach it.",
            "On email, an attacked mailbox pays: more spam reaches it.",
            "On the API, our own servers pay: more calls reach them.",
        ],
        scene: API,
    },
];

const WITHOUT_REDIS: [Page; 2] = [
    Page { heading: "Take the tour, or try it yourself", lesson: &[NO_REDIS], scene: SIGN_IN },
    Page {
        heading: "In memory, each server counts alone",
        lesson: &[
            "Each server allows the whole limit, so together they serve too many guesses (triangles).",
        ],
        scene: Scene { steps: &[ATTACK, USER], ..SIGN_IN },
    },
];
