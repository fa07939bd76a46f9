//! The pages of a sign-up, reset or unlock by mail: asking for the link, waiting for it, and using
//! it.

use leptos::prelude::*;

use super::Message;
use crate::{
    Main,
    context::{use_visit, with_next},
    widgets::{Banner, CodeForm, EmailField, NewPasswordField, NoMailYet, PostForm, Username},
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

#[component]
pub fn AskForLink(purpose: LinkKind, email: String, message: Option<Message>) -> impl IntoView {
    let title = match purpose {
        LinkKind::Signup => "Create an account",
        LinkKind::Reset => "Reset your password",
        LinkKind::Unlock => "Unlock sign-in",
    };
    let promise = match purpose {
        LinkKind::Signup => "We will mail you a link, where you choose your password.",
        LinkKind::Reset => "We will mail you a link, where you choose a new password.",
        LinkKind::Unlock => "We will mail you a link and a code that let a browser sign in.",
    };
    view! {
        <Main title>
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
        </Main>
    }
}

/// The "Check your mail" page. It does not reveal whether the account exists.
#[component]
pub fn LinkSent(
    purpose: LinkKind,
    email: String,
    /// Whether "Send again" led here. The page then lacks that button, so a double click sends one mail.
    was_sent_again: bool,
) -> impl IntoView {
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
        <Main title="Check your mail">
            <section class="card narrow">
                <Banner message=Some(Message::good(news)) />
                <p>
                    "It usually comes at once, but can take up to an hour if that address has had a "
                    "lot of mail. A link works once, for 2 hours. Earlier links work too, until a new "
                    "password is set."
                </p>
                {send_again}
                <p><a href=with_next(purpose.path())>"Correct the address"</a></p>
                <a href=with_next("/login")>"Back to sign-in"</a>
            </section>
            {code}
        </Main>
    }
}

/// Shown instead of [`LinkSent`] while the site has no mail relay.
#[component]
pub fn LinkNotSent() -> impl IntoView {
    view! {
        <Main title="No mail was sent">
            <section class="card narrow">
                <NoMailYet />
                <a href=with_next("/login")>"Back to sign-in"</a>
            </section>
        </Main>
    }
}

/// The page that an emailed link opens. The link is used up only when this page's form is sent, so
/// a mail scanner that opens the link does not use it up.
#[component]
pub fn FinishLink(purpose: LinkKind, email: String, message: Option<Message>) -> impl IntoView {
    let title = match purpose {
        LinkKind::Signup => "Choose your password",
        LinkKind::Reset => "Choose a new password",
        LinkKind::Unlock => "Unlock this browser",
    };
    let (effect, button) = match purpose {
        LinkKind::Signup => (format!("This creates the account {email}."), "Create the account"),
        LinkKind::Reset => (
            format!("This signs {email} out everywhere else, and revokes its API tokens."),
            "Set the password",
        ),
        LinkKind::Unlock => (
            format!("This lets this browser sign in as {email}. For another, use the mail's code."),
            "Unlock this browser",
        ),
    };
    let password = (purpose != LinkKind::Unlock).then(|| {
        let message = message.clone();
        view! { <Username email /> <NewPasswordField message /> }
    });
    view! {
        <Main title>
            <section class="card narrow">
                <Banner message />
                <p>{effect}</p>
                <PostForm>{password} <button class="primary">{button}</button></PostForm>
            </section>
        </Main>
    }
}

/// The page of a link that this same browser has just used.
#[component]
pub fn UsedLink(
    purpose: LinkKind,
    /// The account's email, if the link has signed this browser in.
    signed_in_as: Option<String>,
    /// Whether the form was just sent again, perhaps with a different password.
    is_repeat: bool,
) -> impl IntoView {
    let done = match purpose {
        LinkKind::Signup => "Your account is made.",
        LinkKind::Reset => "Your password is set.",
        LinkKind::Unlock => "This browser is unlocked.",
    };
    let next = use_visit().next;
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
        <Main title="This is done">
            <section class="card narrow">
                {warning}
                <Banner message=Some(Message::good(format!("{done} {state}"))) />
                <a class="button primary" href=href>{label}</a>
            </section>
        </Main>
    }
}

#[component]
pub fn DeadLink(purpose: LinkKind) -> impl IntoView {
    view! {
        <Main title="This link no longer works">
            <section class="card narrow">
                <p>"It has expired, has been used, or was not copied whole. A link works once, for 2 hours."</p>
                <a class="button primary" href=with_next(purpose.path())>"Get a new link"</a>
            </section>
        </Main>
    }
}

#[component]
pub fn EnterCode(
    #[prop(optional)] code: String,
    #[prop(optional_no_strip)] message: Option<Message>,
) -> impl IntoView {
    view! {
        <Main title="Enter your unlock code">
            <section class="card narrow">
                <Banner message=message.clone() />
                <CodeForm code message />
                <p class="links"><a href=with_next("/unlock")>"Get a new code"</a></p>
            </section>
        </Main>
    }
}
