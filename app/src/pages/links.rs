//! The pages around an emailed link: asking for it, waiting for it, and finishing it.

use leptos::prelude::*;

use super::Message;
use crate::{
    Page,
    widgets::{Banner, CodeForm, EmailField, NewPasswordField, Username},
};

/// What an emailed link does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Signup,
    Reset,
    Unlock,
}

impl Purpose {
    /// Where it is asked for. The links themselves are below this path.
    pub fn path(self) -> &'static str {
        match self {
            Self::Signup => "/signup",
            Self::Reset => "/reset",
            Self::Unlock => "/unlock",
        }
    }
}

pub struct AskForLink {
    pub purpose: Purpose,
    pub email: String,
    pub message: Option<Message>,
}

impl Page for AskForLink {
    fn title(&self) -> String {
        match self.purpose {
            Purpose::Signup => "Create an account",
            Purpose::Reset => "Reset your password",
            Purpose::Unlock => "Unlock sign-in",
        }
        .into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email, message } = self;
        let promise = match purpose {
            Purpose::Signup => "We will mail you a link, where you choose your password.",
            Purpose::Reset => "We will mail you a link, where you choose a new password.",
            Purpose::Unlock => "We will mail you a link and a code that let a browser sign in.",
        };
        view! {
            <section class="card narrow">
                <Banner message=message.clone() />
                <p>{promise}</p>
                <form method="post" action=purpose.path() novalidate>
                    <EmailField value=email message />
                    <button class="primary">"Send the link"</button>
                </form>
                <p class="links"><a href="/login">"Back to sign-in"</a></p>
            </section>
        }
        .into_any()
    }
}

/// The same whether or not the account exists.
pub struct LinkSent {
    pub purpose: Purpose,
    pub email: String,
}

impl Page for LinkSent {
    fn title(&self) -> String {
        "Check your mail".into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email } = self;
        let news = match purpose {
            Purpose::Signup => format!("A link is on its way to {email}."),
            _ => format!("If {email} has an account, a link is on its way."),
        };
        view! {
            <section class="card narrow">
                <p>{news}</p>
                <p>
                    "It usually comes at once, but can take up to an hour if that address has had a "
                    "lot of mail. A link works once, for 2 hours, and earlier links still work."
                </p>
                {(purpose == Purpose::Unlock).then(|| view! { <CodeForm /> })}
            </section>
        }
        .into_any()
    }
}

/// Only its button uses the link up, so a mail scanner cannot.
pub struct FinishLink {
    pub purpose: Purpose,
    pub email: String,
    pub message: Option<Message>,
}

impl Page for FinishLink {
    fn title(&self) -> String {
        match self.purpose {
            Purpose::Signup => "Choose your password",
            Purpose::Reset => "Choose a new password",
            Purpose::Unlock => "Unlock this browser",
        }
        .into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email, message } = self;
        let (effect, button) = match purpose {
            Purpose::Signup => (format!("This creates the account {email}."), "Create the account"),
            Purpose::Reset => (
                format!("This signs {email} out everywhere else, and revokes its API tokens."),
                "Set the password",
            ),
            Purpose::Unlock => (
                format!(
                    "This lets this browser sign in as {email}. For another, use the mail's code."
                ),
                "Unlock this browser",
            ),
        };
        let password = (purpose != Purpose::Unlock).then(|| {
            let message = message.clone();
            view! { <Username email /> <NewPasswordField message /> }
        });
        view! {
            <section class="card narrow">
                <Banner message />
                <p>{effect}</p>
                <form method="post">{password} <button class="primary">{button}</button></form>
            </section>
        }
        .into_any()
    }
}

pub struct DeadLink(pub Purpose);

impl Page for DeadLink {
    fn title(&self) -> String {
        "This link no longer works".into()
    }

    fn view(self) -> AnyView {
        view! {
            <section class="card narrow">
                <p>"It has expired, has been used, or was not copied whole. A link works once, for 2 hours."</p>
                <a class="button primary" href=self.0.path()>"Get a new link"</a>
            </section>
        }
        .into_any()
    }
}

#[derive(Default)]
pub struct EnterCode {
    pub code: String,
    pub message: Option<Message>,
}

impl Page for EnterCode {
    fn title(&self) -> String {
        "Enter your unlock code".into()
    }

    fn view(self) -> AnyView {
        let Self { code, message } = self;
        view! {
            <section class="card narrow">
                <Banner message=message.clone() />
                <CodeForm code message />
                <p class="links"><a href="/unlock">"Get a new code"</a></p>
            </section>
        }
        .into_any()
    }
}
