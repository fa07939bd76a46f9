use std::time::Duration;

use leptos::prelude::*;
use words::spoken;

use super::Message;
use crate::{
    Page,
    islands::Countdown,
    widgets::{Banner, CodeForm, EmailField, NoMailYet, PostForm, with_next},
};

/// What a lock covers.
pub enum LockedFor {
    /// An IPv4 address or an IPv6 network, in the form that `catraca limits --ip` accepts.
    Address(String),
    Account,
    Browser,
}

/// The lock page. It says why sign-in is paused, for how long, and how to get in sooner.
pub struct Locked {
    pub scope: LockedFor,
    pub by_support: bool,
    pub left: Duration,
    pub next_lock: Duration,
    pub email: String,
    /// Whether the visitor might still be able to sign in to a different account.
    pub others_may_work: bool,
    pub support: Option<String>,
    /// About the form that led here.
    pub message: Option<Message>,
}

impl Locked {
    fn why(&self) -> &'static str {
        match self.scope {
            _ if self.by_support => "The people who run this site have paused these sign-ins.",
            LockedFor::Address(_) => {
                "There were too many wrong passwords from your network. They may have come from \
                 anyone who shares it."
            }
            LockedFor::Account => {
                "There were too many wrong passwords for this email, so it is closed to browsers \
                 that have not signed in to it before."
            }
            LockedFor::Browser => "There were too many wrong passwords from this browser.",
        }
    }
}

impl Page for Locked {
    fn title(&self) -> String {
        "Sign-in is paused".into()
    }

    fn view(self) -> AnyView {
        let why = self.why();
        let support = match self.support {
            Some(contact) => format!("Support can lift the pause: {contact}"),
            None => "The people who run this site can lift the pause.".into(),
        };
        // A lock on an IP address does not stop a browser from signing in to an account that it has
        // used before. If such a browser sees this page, its user may have mistyped the email.
        let is_address = matches!(self.scope, LockedFor::Address(_));
        let mistyped = (is_address && self.others_may_work).then(|| view! {
            <p>
                "This browser can still sign in to an account that it has used before. Did you mistype? "
                <a href=with_next("/login?other")>"Correct the email"</a>
            </p>
        });
        let address = match self.scope {
            LockedFor::Address(address) => Some(
                view! { <p>"Tell them the address that is paused: " <code>{address}</code></p> },
            ),
            _ => None,
        };
        view! {
            <section class="card narrow">
                <Banner message=self.message />
                <p>{why}</p>
                {mistyped}
                <Countdown seconds=self.left.as_secs() sign_in_url=with_next("/login") />
                <p class="hint">
                    "Trying again does not add to the wait. Another pause within a day would last "
                    {spoken(self.next_lock)} "."
                </p>
            </section>
            <section class="card narrow">
                <h2>"Get back in now"</h2>
                <NoMailYet />
                <p>"We can mail you a link and a code. Either one lets a browser sign in at once."</p>
                <PostForm action="/unlock">
                    <EmailField value=self.email message=None />
                    <button class="primary left-column">"Send the unlock mail"</button>
                </PostForm>
                <CodeForm />
            </section>
            <section class="card narrow">
                <h2>"Other ways"</h2>
                <p><a href=with_next("/reset")>"Reset your password"</a> ", which also signs you in."</p>
                {self.others_may_work.then(|| view! { <p><a href=with_next("/login?other")>"Use another account"</a></p> })}
                <p>{support}</p>
                {address}
            </section>
        }
        .into_any()
    }
}
