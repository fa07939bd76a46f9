//! The three lanes and the four modes, in the lab's words.

use limiter::Outage;
use strum::EnumString;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Surface {
    Auth,
    Email,
    Api,
}

pub(super) const SURFACES: [Surface; 3] = [Surface::Auth, Surface::Email, Surface::Api];
pub(super) const MODES: [Outage; 4] =
    [Outage::Allow, Outage::LimitLocally, Outage::Share, Outage::Refuse];

/// One for each surface.
pub(super) type Modes = [Outage; 3];

pub(super) const DEFAULT_MODES: Modes = [Outage::LimitLocally, Outage::Allow, Outage::Allow];

pub(super) struct Facts {
    pub name: &'static str,
    /// What its settings start with.
    pub setting: &'static str,
    /// The lab's servers have the default limits, whatever the demo was given.
    pub limit: u32,
    pub policy: &'static str,
    pub reason: &'static str,
    pub cast: &'static str,
    /// What the abuser sends.
    pub abuse: &'static str,
    /// Who pays if too much of it gets through.
    pub victim: &'static str,
    pub honest: &'static str,
    pub honest_tries: u32,
}

impl Surface {
    pub fn facts(self) -> Facts {
        match self {
            Self::Auth => Facts {
                name: "Sign-in",
                setting: "AUTH",
                limit: 10,
                policy: "10 wrong passwords per 15 minutes by IP address, then a lock.",
                reason: "limits locally by default: a guessed password does lasting harm, and refusing shuts every owner out.",
                cast: "A guesser tries passwords, while the owner signs in from home.",
                abuse: "guesses",
                victim: "the account under attack",
                honest: "the owner",
                honest_tries: 3,
            },
            Self::Email => Facts {
                name: "Email",
                setting: "EMAIL",
                limit: 5,
                policy: "5 mails per hour by recipient.",
                reason: "allows by default: a full inbox is a nuisance, but a reset link must arrive.",
                cast: "One mailbox is flooded, while somebody else needs one reset link.",
                abuse: "mails",
                victim: "the flooded inbox",
                honest: "the person who needs a link",
                honest_tries: 1,
            },
            Self::Api => Facts {
                name: "API",
                setting: "API",
                limit: 100,
                policy: "100 calls per minute by user, or else IP address.",
                reason: "allows by default: extra calls only cost us load, and our outage must not become the customers'.",
                cast: "A noisy client calls both servers, while a paying one keeps to server A.",
                abuse: "calls",
                victim: "our servers",
                honest: "the paying client",
                honest_tries: 60,
            },
        }
    }
}

/// Ends the sentence "While Redis is down,".
pub(super) fn meaning(mode: Outage) -> &'static str {
    match mode {
        Outage::Allow => "nothing is counted, and an alert is raised.",
        Outage::Share => "each server counts alone, up to its half of the limit.",
        Outage::Refuse => "nothing is let through.",
        _ => "each server counts alone, up to the whole limit.",
    }
}
