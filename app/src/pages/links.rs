//! The pages of a sign-up, reset or unlock by mail: asking for the link, waiting for it, and using
//! it.

use leptos::prelude::*;

use super::Message;
use crate::{
    Frame, Page,
    widgets::{
        Banner, CodeForm, EmailField, NewPasswordField, NoMailYet, PostForm, Username, sends_mail,
        with_next,
    },
};

/// What an emailed link does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkKind {
    Signup,
    Reset,
    Unlock,
}

impl LinkKind {
    /// The path of the form that asks for this kind of link. The link itself is `PATH/SECRET`.
    fn path(self) -> &'static str {
        match self {
            Self::Signup => "/signup",
            Self::Reset => "/reset",
            Self::Unlock => "/unlock",
        }
    }
}

pub struct AskForLink {
    pub purpose: LinkKind,
    pub email: String,
    pub message: Option<Message>,
}

impl Page for AskForLink {
    fn title(&self) -> String {
        match self.purpose {
            LinkKind::Signup => "Create an account",
            LinkKind::Reset => "Reset your password",
            LinkKind::Unlock => "Unlock sign-in",
        }
        .into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email, message } = self;
        let promise = match purpose {
            LinkKind::Signup => "We will mail you a link, where you choose your password.",
            LinkKind::Reset => "We will mail you a link, where you choose a new password.",
            LinkKind::Unlock => "We will mail you a link and a code that let a browser sign in.",
        };
        view! {
            <section class="card narrow">
                <Banner message=message.clone() />
                <NoMailYet />
                <p>{promise}</p>
                <PostForm action=purpose.path()>
                    <EmailField value=email message />
                    <button class="primary left-column">"Send the link"</button>
                </PostForm>
                <p class="links">
                    <a href=with_next("/login")>"Back to sign-in"</a>
                    {(purpose == LinkKind::Unlock).then(|| view! { <a href=with_next("/unlock/code")>"Enter an unlock code"</a> })}
                </p>
            </section>
        }
        .into_any()
    }
}

/// The "Check your mail" page. It does not reveal whether the account exists.
pub struct LinkSent {
    pub purpose: LinkKind,
    pub email: String,
    /// Whether "Send again" led here. The page then lacks that button, so a double click sends one mail.
    pub was_sent_again: bool,
}

impl Page for LinkSent {
    fn title(&self) -> String {
        if sends_mail() { "Check your mail" } else { "No mail was sent" }.into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email, was_sent_again } = self;
        let back = view! { <a href=with_next("/login")>"Back to sign-in"</a> };
        if !sends_mail() {
            return view! { <section class="card narrow"><NoMailYet /> {back}</section> }
                .into_any();
        }
        let news = match (purpose, was_sent_again) {
            (LinkKind::Signup, false) => format!("A link is on its way to {email}."),
            (LinkKind::Signup, true) => format!("Another link is on its way to {email}."),
            (_, false) => format!("If {email} has an account, a link is on its way."),
            (_, true) => format!("If {email} has an account, another link is on its way."),
        };
        let send_again = (!was_sent_again).then(|| {
            view! {
                <PostForm action=purpose.path()>
                    <input type="hidden" name="email" value=email />
                    <button class="right-column" name="again">"Send again"</button>
                </PostForm>
            }
        });
        let use_of_the_code = match purpose {
            LinkKind::Signup => None,
            LinkKind::Reset => Some(
                "Choose the new password there. If sign-in is paused in this browser, also enter the same mail's code here.",
            ),
            LinkKind::Unlock => Some("Enter the mail's code here, to unlock this browser."),
        };
        let code = use_of_the_code.map(|text| {
            view! {
                <section class="card narrow">
                    <h2>"Reading the mail on another device?"</h2>
                    <p>{text}</p>
                    <CodeForm />
                </section>
            }
        });
        view! {
            <section class="card narrow">
                <Banner message=Some(Message::good(news)) />
                <p>
                    "It usually comes at once, but can take up to an hour if that address has had a "
                    "lot of mail. A link works once, for 2 hours. Earlier links work too, until a new "
                    "password is set."
                </p>
                {send_again}
                <p><a href=with_next(purpose.path())>"Correct the address"</a></p>
                {back}
            </section>
            {code}
        }
        .into_any()
    }
}

/// The page that an emailed link opens. The link is used up only when this page's form is sent, so
/// a mail scanner that opens the link does not use it up.
pub struct FinishLink {
    pub purpose: LinkKind,
    pub email: String,
    pub message: Option<Message>,
}

impl Page for FinishLink {
    fn title(&self) -> String {
        match self.purpose {
            LinkKind::Signup => "Choose your password",
            LinkKind::Reset => "Choose a new password",
            LinkKind::Unlock => "Unlock this browser",
        }
        .into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, email, message } = self;
        let (effect, button) = match purpose {
            LinkKind::Signup => {
                (format!("This creates the account {email}."), "Create the account")
            }
            LinkKind::Reset => (
                format!("This signs {email} out everywhere else, and revokes its API tokens."),
                "Set the password",
            ),
            LinkKind::Unlock => (
                format!(
                    "This lets this browser sign in as {email}. For another, use the mail's code."
                ),
                "Unlock this browser",
            ),
        };
        let password = (purpose != LinkKind::Unlock).then(|| {
            let message = message.clone();
            view! { <Username email /> <NewPasswordField message /> }
        });
        view! {
            <section class="card narrow">
                <Banner message />
                <p>{effect}</p>
                <PostForm>{password} <button class="primary">{button}</button></PostForm>
            </section>
        }
        .into_any()
    }
}

/// The page of a link that this same browser has just used.
pub struct UsedLink {
    pub purpose: LinkKind,
    /// The account's email, if the link has signed this browser in.
    pub signed_in_as: Option<String>,
    /// Whether the form was just sent again, perhaps with a different password.
    pub is_repeat: bool,
}

impl Page for UsedLink {
    fn title(&self) -> String {
        "This is done".into()
    }

    fn view(self) -> AnyView {
        let Self { purpose, signed_in_as, is_repeat } = self;
        let done = match purpose {
            LinkKind::Signup => "Your account is made.",
            LinkKind::Reset => "Your password is set.",
            LinkKind::Unlock => "This browser is unlocked.",
        };
        let next = use_context::<Frame>().and_then(|frame| frame.next);
        let (href, label) = match (signed_in_as.is_some(), next) {
            (true, Some(next)) => (next, "Go to the page that you wanted"),
            (true, None) => ("/".into(), "Go to the home page"),
            (false, _) => (with_next("/login"), "Go to sign-in"),
        };
        let state = signed_in_as
            .map_or("You can sign in.".into(), |email| format!("You are signed in as {email}."));
        let warning = is_repeat.then(|| view! {
            <p class="banner waiting" role="alert">
                "The form was sent twice. The first password that you sent was kept. If you meant a different one, "
                <a href=with_next("/reset")>"reset it"</a> "."
            </p>
        });
        view! {
            <section class="card narrow">
                {warning}
                <Banner message=Some(Message::good(format!("{done} {state}"))) />
                <a class="button primary" href=href>{label}</a>
            </section>
        }
        .into_any()
    }
}

pub struct DeadLink(pub LinkKind);

impl Page for DeadLink {
    fn title(&self) -> String {
        "This link no longer works".into()
    }

    fn view(self) -> AnyView {
        view! {
            <section class="card narrow">
                <p>"It has expired, has been used, or was not copied whole. A link works once, for 2 hours."</p>
                <a class="button primary" href=with_next(self.0.path())>"Get a new link"</a>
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
                <p class="links"><a href=with_next("/unlock")>"Get a new code"</a></p>
            </section>
        }
        .into_any()
    }
}
