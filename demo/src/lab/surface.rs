//! The three surfaces, as the lab sets them up and describes them.

use std::time::Duration;

use strum::EnumString;

use super::mode::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Surface {
    Auth,
    Email,
    Api,
}

pub(super) const SURFACES: [Surface; 3] = [Surface::Auth, Surface::Email, Surface::Api];

pub(super) struct Facts {
    pub name: &'static str,
    /// The name of its policy. Its settings start with this word, as in `AUTH_LIMIT`.
    pub policy: &'static str,
    pub default_mode: Mode,
    pub limit: usize,
    pub window: Duration,
    /// The limit and the window as a sentence.
    pub rule: &'static str,
    /// Why the default mode was chosen.
    pub reason: &'static str,
    /// Who suffers when the attacker gets beyond the limit.
    pub victim: &'static str,
    /// What the attacker sends, in the singular and in the plural.
    pub attack: &'static str,
    pub attacks: &'static str,
    pub attacker_role: &'static str,
    pub user_role: &'static str,
    pub user_button: &'static str,
    /// How many requests the honest user sends. They all go to server A.
    pub user_requests: usize,
}

impl Surface {
    pub(super) fn facts(self) -> Facts {
        match self {
            Self::Auth => Facts {
                name: "Sign-in",
                policy: "auth",
                default_mode: Mode::LIMIT_LOCALLY,
                limit: 10,
                window: Duration::from_secs(15 * 60),
                rule: "An IP address is locked after 10 wrong passwords in 15 minutes.",
                reason: "A guessed password does lasting harm, so the default keeps a limit.",
                victim: "Attacked account",
                attack: "guess",
                attacks: "guesses",
                attacker_role: "Guesses an account's password. Served means that the server checked it.",
                user_role: "A new user mistypes five times on server A, then gets it right.",
                user_button: "Sign in",
                user_requests: 6,
            },
            Self::Email => Facts {
                name: "Email",
                policy: "email",
                default_mode: Mode::ALLOW,
                limit: 5,
                window: Duration::from_secs(60 * 60),
                rule: "A mailbox gets at most 5 mails in an hour.",
                reason: "Spam is a nuisance, but a reset link must arrive, so the default delays nobody.",
                victim: "Attacked mailbox",
                attack: "mail",
                attacks: "mails",
                attacker_role: "Sends spam to one mailbox.",
                user_role: "A new user asks for a link to reset a password.",
                user_button: "Get a link",
                user_requests: 1,
            },
            Self::Api => Facts {
                name: "API",
                policy: "api",
                default_mode: Mode::ALLOW,
                limit: 10,
                window: Duration::from_secs(60 * 60),
                rule: "A client can make 10 calls in an hour. The real default is 100 a minute.",
                reason: "Extra calls only cost us load, so the default refuses no customer.",
                victim: "Our servers",
                attack: "call",
                attacks: "calls",
                attacker_role: "Sends our servers far too many calls.",
                user_role: "A new user makes 8 calls, all to server A.",
                user_button: "Call",
                user_requests: 8,
            },
        }
    }
}
