//! The kinds of mail, and the states that a mail goes through in the outbox.

use strum::{EnumString, IntoStaticStr, ParseError, VariantArray};

use crate::accounts::links::Purpose;

/// The variants are in order of priority. Mail that helps a user get back into their account comes
/// first, and sign-up mail, which goes to people without an account, comes last.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Reset,
    Unlock,
    PasswordChanged,
    NewBrowser,
    Unlocked,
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
    Unlocked,
    NewToken,
    Locked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// The `email` limit has not been checked yet.
    New,
    /// The recipient is over the limit, so the mail waits until the limit has room.
    Waiting,
    /// The limit has allowed the mail, and it is waiting for delivery or being delivered.
    Queued,
    Sent,
    Failed,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// An SQL condition that every mail meets. A query by state needs it to use the index `outbox_by_kind`.
    pub(super) fn sql_for_any_kind() -> String {
        let names: Vec<_> = Self::VARIANTS.iter().map(|kind| kind.name()).collect();
        format!("kind IN ('{}')", names.join("', '"))
    }
}

impl State {
    /// The name that users see. `New` normally lasts only a moment, so it is shown as `queued`.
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
            Notice::Unlocked => Self::Unlocked,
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
