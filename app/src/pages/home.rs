use leptos::prelude::*;

use crate::{
    Frame, Page,
    islands::{Budget, Call, Meter},
};

/// The home page, which shows what the visitor has left of the sign-in, mail and API limits.
pub struct Home {
    pub email: Option<String>,
    pub address: String,
    pub demo: bool,
    /// `None` if the visitor's address is exempt from this limit.
    pub auth: Option<Budget>,
    /// A signed-in user's mail budget. A guest has none, so `Err` holds the rate in words instead.
    pub mail: Result<Budget, String>,
    /// `None` if the visitor is a guest whose address is exempt from this limit.
    pub api: Option<Budget>,
    /// For sign-in, mail and the API, in that order: the end of a sentence that starts
    /// "Without Redis,".
    pub outages: [&'static str; 3],
}

impl Page for Home {
    fn title(&self) -> String {
        "When Redis goes down, who suffers?".into()
    }

    fn view(self) -> AnyView {
        let [auth_outage, mail_outage, api_outage] = self.outages;
        let who = match &self.email {
            Some(email) => format!("You are signed in as {email}, from {}.", self.address),
            None => format!("You are a guest, from {}.", self.address),
        };
        let mail = match self.mail {
            Ok(budget) => view! { <Meter name="Mails".into() budget /> }.into_any(),
            Err(rate) => view! {
                <p class="figure">{rate}</p>
                <p class="hint"><a href="/login">"Sign in"</a> " to see yours."</p>
            }
            .into_any(),
        };
        let user = use_context::<Frame>().and_then(|frame| frame.user).unwrap_or_default();
        let call = Call { url: "/api/v1/policies".into(), user };
        let api = match self.api {
            Some(budget) => view! { <Meter name="API calls".into() budget call /> }.into_any(),
            None => exempt(),
        };
        let auth = match self.auth {
            Some(budget) => view! { <Meter name="Tries".into() budget /> }.into_any(),
            None => exempt(),
        };
        view! {
            <p class="lead">
                "Catraca limits three things, and answers that question differently for each. " {who}
            </p>
            {self.demo.then(|| view! { <p><a class="button primary" href="/lab">"Break Redis in the lab"</a></p> })}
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
        }
        .into_any()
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
