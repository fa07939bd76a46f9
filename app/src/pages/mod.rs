//! One component for each page. Its props are the text and numbers that it shows, and none of them has a type
//! of the server's.

mod account;
mod api_docs;
mod confirm;
mod done;
mod error;
mod home;
mod links;
mod locked;
mod login;
mod new_token;
mod notifications;
mod stale_tab;
mod use_https;

pub use account::{Account, AccountDetails, SessionRow, TokenRow};
pub use api_docs::{Answer, ApiDocs, ApiReference, Operation, Property};
pub use confirm::Confirm;
pub use done::Done;
pub use error::ErrorPage;
pub use home::Home;
pub use links::{
    AskForLink, DeadLink, EnterCode, FinishLink, LinkKind, LinkNotSent, LinkSent, UsedLink,
};
pub use locked::{Locked, LockedFor};
pub use login::Login;
pub use new_token::{NewToken, TokenNotShown};
pub use notifications::{MailRow, Mailbox, Notifications};
pub use stale_tab::{StaleTab, TypedText};
pub use use_https::UseHttps;

/// What a page says about the form that was just sent.
#[derive(Clone, Debug)]
pub struct Message {
    pub(crate) tone: Tone,
    pub(crate) text: String,
    pub(crate) field: Option<&'static str>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tone {
    Good,
    Bad,
}

impl Message {
    pub fn good(text: impl Into<String>) -> Self {
        Self { tone: Tone::Good, text: text.into(), field: None }
    }

    pub fn bad(text: impl Into<String>) -> Self {
        Self { tone: Tone::Bad, text: text.into(), field: None }
    }

    /// An error about the input named `field`.
    pub fn about(field: &'static str, text: impl Into<String>) -> Self {
        Self { field: Some(field), ..Self::bad(text) }
    }
}
