use std::time::Duration;

use leptos::prelude::*;
use words::spoken;

use super::Message;
use crate::{
    Main,
    context::with_next,
    islands::Countdown,
    widgets::{Banner, CodeForm, EmailField, NoMailYet, PostForm},
};

/// What a lock covers.
pub enum LockedFor {
    /// An IPv4 address or an IPv6 network, in the form that `catraca limits --ip` accepts.
    Address(String),
    Account,
    Browser,
}

/// The lock page. It says why sign-in is paused, for how long, and how to get in sooner.
#[component]
pub fn Locked(
    scope: LockedFor,
    by_support: bool,
    left: Duration,
    next_lock: Duration,
    email: String,
    /// Whether the visitor might still be able to sign in to a different account.
    others_may_work: bool,
    support: Option<String>,
    /// About the form that led here.
    message: Option<Message>,
) -> impl IntoView {
    let why = match scope {
        _ if by_support => "The people who run this site have paused these sign-ins.",
        LockedFor::Address(_) => {
            "There were too many wrong passwords from your network. They may have come from \
             anyone who shares it."
        }
        LockedFor::Account => {
            "There were too many wrong passwords for this email, so it is closed to browsers \
             that have not signed in to it before."
        }
        LockedFor::Browser => "There were too many wrong passwords from this browser.",
    };
    let support = match support {
        Some(contact) => format!("Support can lift the pause: {contact}"),
        None => "The people who run this site can lift the pause.".into(),
    };
    // A lock on an IP address does not stop a browser from signing in to an account that it has
    // used before. If such a browser sees this page, its user may have mistyped the email.
    let is_address = matches!(scope, LockedFor::Address(_));
    let mistyped = (is_address && others_may_work).then(|| view! {
        <p>
            "This browser can still sign in to an account that it has used before. Did you mistype? "
            <a href=with_next("/login?other")>"Correct the email"</a>
        </p>
    });
    let address = match scope {
        LockedFor::Address(address) => {
            Some(view! { <p>"Tell them the address that is paused: " <code>{address}</code></p> })
        }
        _ => None,
    };
    view! {
        <Main title="Sign-in is paused">
            <section class="card narrow">
                <Banner message />
                <p>{why}</p>
                {mistyped}
                <Countdown seconds=left.as_secs() sign_in_url=with_next("/login") />
                <p class="hint">
                    "Trying again does not add to the wait. Another pause within a day would last "
                    {spoken(next_lock)} "."
                </p>
            </section>
            <section class="card narrow">
                <h2>"Get back in now"</h2>
                <NoMailYet />
                <p>"We can mail you a link and a code. Either one lets a browser sign in at once."</p>
                <PostForm action="/unlock">
                    <EmailField value=email message=None />
                    <button class="primary left-column">"Send the unlock mail"</button>
                </PostForm>
                <CodeForm />
            </section>
            <section class="card narrow">
                <h2>"Other ways"</h2>
                <p><a href=with_next("/reset")>"Reset your password"</a> ", which also signs you in."</p>
                {others_may_work.then(|| view! { <p><a href=with_next("/login?other")>"Use another account"</a></p> })}
                <p>{support}</p>
                {address}
            </section>
        </Main>
    }
}
