//! The pages of the tour. Each page starts a new system and takes its own steps, so the pages work in
//! any order. A lesson says what was done and how the mode works, and leaves the figures to the captions.

use limiter::Outage;

use super::{surface::Surface, system::Step, traffic::Traffic};

const ATTACK: Step = Step::Send(Traffic::Attack);
const USER: Step = Step::Send(Traffic::User);

pub(super) struct Page {
    pub heading: &'static str,
    pub lesson: &'static str,
    pub surface: Surface,
    pub mode: Outage,
    pub steps: &'static [Step],
}

pub(super) fn pages(has_redis: bool) -> &'static [Page] {
    if has_redis { &WITH_REDIS } else { &WITHOUT_REDIS }
}

const INTRODUCTION: Page = Page {
    heading: "Take the tour, or try it yourself",
    lesson: "A rate limit caps each client's requests. These two real servers keep the counts in one \
             store, Redis. Kill it, send requests, and see who suffers.",
    surface: Surface::Auth,
    mode: Outage::LimitLocally,
    steps: &[],
};

const WITH_REDIS: [Page; 7] = [
    INTRODUCTION,
    Page {
        heading: "Redis is up, and the limit holds",
        lesson: "The attacker tried both servers, but they keep one count, in Redis.",
        steps: &[ATTACK, USER],
        ..INTRODUCTION
    },
    Page {
        heading: "Redis is down, and each server counts alone",
        lesson: "Each server allows the whole limit, so together they serve too many guesses \
                 (triangles). Both alert an engineer (bells).",
        steps: &[Step::KillRedis, ATTACK, USER],
        ..INTRODUCTION
    },
    Page {
        heading: "A restart forgets the count",
        lesson: "Server A restarted, and gave the attacker a new allowance. The attack ended when \
                 server B had counted ten guesses and locked it out.",
        steps: &[Step::KillRedis, ATTACK, Step::Restart(0), ATTACK],
        ..INTRODUCTION
    },
    Page {
        heading: "Splitting the limit hurts the user",
        lesson: "Each server allows half the limit. That stops the attacker, but five typos on one \
                 server now lock the user out (the cross).",
        mode: Outage::Share,
        steps: &[Step::KillRedis, ATTACK, USER],
        ..INTRODUCTION
    },
    Page {
        heading: "Refusing makes mail late",
        lesson: "No mail went out in the outage. The user's reset link (the diamond) waited until \
                 Redis came back.",
        surface: Surface::Email,
        mode: Outage::Refuse,
        steps: &[Step::KillRedis, ATTACK, USER, Step::StartRedis],
    },
    Page {
        heading: "Allowing costs our servers extra load",
        lesson: "Nobody is refused, so the attacker has no limit. “Compare” plays all four modes.",
        surface: Surface::Api,
        mode: Outage::Allow,
        steps: &[Step::KillRedis, ATTACK, ATTACK, USER],
    },
];

const WITHOUT_REDIS: [Page; 2] = [
    Page { lesson: super::machines::NO_REDIS, ..INTRODUCTION },
    Page {
        heading: "With no Redis, each server counts alone",
        lesson: "Each server allows the whole limit, so together they serve too many guesses \
                 (triangles).",
        steps: &[ATTACK, USER],
        ..INTRODUCTION
    },
];
