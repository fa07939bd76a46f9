//! The record of requests. The drawing, the table and the captions all show these same entries.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub captions: Vec<Caption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Request {
        sender: Sender,
        server: usize,
        outcome: Outcome,
        /// Whether the request changed a count in the database.
        wrote: bool,
    },
    /// The request before this entry started a lock.
    Lock {
        sender: Sender,
        server: usize,
        seconds: u64,
    },
    /// The server reported that Redis is down, which sets off an alert.
    Alert {
        server: usize,
    },
    Restart {
        server: usize,
    },
    RedisDown,
    RedisUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sender {
    /// One client who sends more than the limit.
    Attacker,
    /// An honest client who stays within the limit.
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The request was served in time, and within the limit.
    Served,
    /// The attacker was served after the limit was used up.
    BeyondTheLimit,
    /// A hostile request was refused.
    Refused,
    /// An honest request was refused.
    TurnedAway,
    /// An honest user's reset link is still waiting in the outbox.
    HeldBack,
    /// A reset link was held back, and has arrived since.
    Late,
}

/// What happened to one person in the picture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caption {
    pub who: String,
    pub result: Vec<Phrase>,
    /// What this person does, and anything else that explains the result.
    pub hint: Option<String>,
}

/// A part of a caption, such as `4 turned away`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phrase {
    pub text: String,
    /// Whether somebody suffered. The page highlights such a phrase.
    pub is_cost: bool,
}

impl Entry {
    /// The outcome, if this is a request by that sender.
    pub fn outcome_of(&self, wanted: Sender) -> Option<Outcome> {
        match *self {
            Self::Request { sender, outcome, .. } if sender == wanted => Some(outcome),
            _ => None,
        }
    }
}

impl Sender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Attacker => "Attacker",
            Self::User => "User",
        }
    }

    pub fn is_honest(self) -> bool {
        self == Self::User
    }
}

impl Outcome {
    pub const ALL: [Self; 6] = [
        Self::Served,
        Self::BeyondTheLimit,
        Self::Refused,
        Self::TurnedAway,
        Self::HeldBack,
        Self::Late,
    ];

    pub fn words(self) -> &'static str {
        match self {
            Self::Served => "served within the limit",
            Self::BeyondTheLimit => "served beyond the limit",
            Self::Refused => "refused",
            Self::TurnedAway => "honest, but turned away",
            Self::HeldBack => "still held back",
            Self::Late => "served late",
        }
    }

    pub fn is_served(self) -> bool {
        matches!(self, Self::Served | Self::BeyondTheLimit | Self::Late)
    }

    /// Whether somebody is worse off than under a limit that works.
    pub fn is_cost(self) -> bool {
        !matches!(self, Self::Served | Self::Refused)
    }
}
