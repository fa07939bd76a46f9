use leptos::{either::Either, prelude::*};

use crate::{
    Budget, Main,
    context::{use_site, use_visit},
    islands::{ApiMeter, Meter},
};

/// The home page, which shows what the visitor has left of the sign-in, mail and API limits.
#[component]
pub fn Home(
    email: Option<String>,
    address: String,
    /// `None` if the visitor's address is exempt from this limit.
    auth: Option<Budget>,
    /// A signed-in user's mail budget. A guest has none, so `Err` holds the rate in words instead.
    mail: Result<Budget, String>,
    /// `None` if the visitor is a guest whose address is exempt from this limit.
    api: Option<Budget>,
    /// For sign-in, mail and the API, in that order: the end of a sentence that starts
    /// "Without Redis,".
    outages: [&'static str; 3],
) -> impl IntoView {
    let [auth_outage, mail_outage, api_outage] = outages;
    let who = match &email {
        Some(email) => format!("You are signed in as {email}, from {address}."),
        None => format!("You are a guest, from {address}."),
    };
    let mail = match mail {
        Ok(budget) => Either::Left(view! { <Meter name="Mails".into() budget=Some(budget) /> }),
        Err(rate) => Either::Right(view! {
            <p class="figure">{rate}</p>
            <p class="hint"><a href="/login">"Sign in"</a> " to see yours."</p>
        }),
    };
    view! {
        <Main title="When Redis goes down, who suffers?">
            <p class="lead">
                "Catraca limits three things, and answers that question differently for each. " {who}
            </p>
            {use_site().featured_link.map(|(href, label)| view! { <p><a class="button primary" href=href>{label}</a></p> })}
            <div class="columns">
                <Surface name="Sign-in" key="Wrong passwords, by IP address" outage=auth_outage>
                    <Meter name="Tries".into() budget=auth />
                </Surface>
                <Surface name="Email" key="Mails, by recipient" outage=mail_outage>
                    {mail}
                </Surface>
                <Surface name="API" key="Calls, by user or else IP address" outage=api_outage>
                    <ApiMeter budget=api user=use_visit().user />
                </Surface>
            </div>
        </Main>
    }
}

#[component]
fn Surface(
    name: &'static str,
    key: &'static str,
    outage: &'static str,
    children: Children,
) -> impl IntoView {
    view! {
        <section class="card" aria-label=name>
            <h2>{name}</h2>
            <p class="hint">{key}</p>
            {children()}
            <p class="outage"><strong>"Without Redis, "</strong> {outage}</p>
        </section>
    }
}
