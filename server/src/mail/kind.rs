use strum::{EnumString, IntoStaticStr, ParseError, VariantArray};

use crate::accounts::links::Purpose;

/// In the order in which mail gets its turn: first what lets a person back in, and last what goes
/// to strangers.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Reset,
    Unlock,
    PasswordChanged,
    NewBrowser,
    NewToken,
    Locked,
    Note,
    Report,
    Signup,
}

#[derive(Clone, Copy, Debug)]
pub enum Notice {
    PasswordChanged,
    NewBrowser,
    NewToken,
    Locked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// The limit has not been asked yet.
    New,
    /// Over the limit.
    Waiting,
    /// Paid for, and being delivered.
    Queued,
    Sent,
    Failed,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl State {
    /// What users are shown. `New` lasts a moment, and is none of their concern.
    pub fn name(self) -> &'static str {
        if self == Self::New { Self::Queued.into() } else { self.into() }
    }
}

impl From<Purpose> for Kind {
    fn from(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Signup => Self::Signup,
            Purpose::Reset => Self::Reset,
            Purpose::Unlock => Self::Unlock,
        }
    }
}

impl From<Notice> for Kind {
    fn from(notice: Notice) -> Self {
        match notice {
            Notice::PasswordChanged => Self::PasswordChanged,
            Notice::NewBrowser => Self::NewBrowser,
            Notice::NewToken => Self::NewToken,
            Notice::Locked => Self::Locked,
        }
    }
}

impl TryFrom<String> for Kind {
    type Error = ParseError;

    fn try_from(column: String) -> Result<Self, ParseError> {
        column.parse()
    }
}

impl TryFrom<String> for State {
    type Error = ParseError;

    fn try_from(column: String) -> Result<Self, ParseError> {
        column.parse()
    }
}
