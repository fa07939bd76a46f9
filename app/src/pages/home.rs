use leptos::prelude::*;

use crate::{
    Main,
    context::{use_site, use_visit},
    islands::{Budget, Call, Meter},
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
        Some(email) => format!("You are signed in as {email}, from {}.", address),
        None => format!("You are a guest, from {}.", address),
    };
    let mail = match mail {
        Ok(budget) => view! { <Meter name="Mails".into() budget /> }.into_any(),
        Err(rate) => view! {
            <p class="figure">{rate}</p>
            <p class="hint"><a href="/login">"Sign in"</a> " to see yours."</p>
        }
        .into_any(),
    };
    let user = use_visit().user.unwrap_or_default();
    let call = Call { url: "/api/v1/policies".into(), user };
    let api = match api {
        Some(budget) => view! { <Meter name="API calls".into() budget call /> }.into_any(),
        None => exempt(),
    };
    let auth = match auth {
        Some(budget) => view! { <Meter name="Tries".into() budget /> }.into_any(),
        None => exempt(),
    };
    view! {
        <Main title="When Redis goes down, who suffers?">
            <p class="lead">
                "Catraca limits three things, and answers that question differently for each. " {who}
            </p>
            {use_site().featured_link.map(|(href, label)| view! { <p><a class="button primary" href=href>{label}</a></p> })}
            <div class="columns">
                <Surface name="Sign-in" key="Wrong passwords, by IP address" outage=auth_outage>
                    {auth}
                </Surface>
                <Surface name="Email" key="Mails, by recipient" outage=mail_outage>
                    {mail}
                </Surface>
                <Surface name="API" key="Calls, by user or else IP address" outage=api_outage>
                    {api}
                </Surface>
            </div>
        </Main>
    }
}

fn exempt() -> AnyView {
    view! {
        <p class="figure">"Exempt"</p>
        <p class="hint">"This limit does not apply to your address."</p>
    }
    .into_any()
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
