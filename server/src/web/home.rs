//! The home page, which shows how much of each limit the visitor has left.

use std::time::Duration;

use app::{islands::Budget, pages::Home};
use axum::{extract::State, response::Response};
use leptos::view;
use limiter::{Outage, Policy, Rate, Source, Store};

use super::PageContext;
use crate::{
    accounts::{EmailAddress, Visitor},
    policies::{Limits, UserOrIp},
    services::Services,
};

pub(super) async fn show(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
) -> Response {
    let (limits, user) =
        (&services.limits, context.session.as_ref().map(|session| &session.actor.user));
    let mail = match user {
        Some(user) => Ok(mail_budget(&services, &user.email).await),
        None => Err(in_words(limits.email.of_everyone().policy().rate())),
    };
    let (api_limit, api_key) = limits.api.of(&UserOrIp::new(user, visitor.ip));
    let (auth, api) = (limits.auth.peek(&visitor.ip).await, api_limit.peek(&api_key).await);
    let auth = (auth.source() != Source::Exempt)
        .then(|| budget(limits.auth.policy(), auth.remaining(), auth.resets_in()));
    let api = (api.source() != Source::Exempt)
        .then(|| budget(api_limit.policy(), api.remaining(), api.resets_in()));
    let (email, address) = (user.map(|user| user.email.to_string()), visitor.ip.0.to_string());
    let outages = outages(limits);
    context.show(move || view! { <Home email address auth mail api outages /> }).await
}

/// What happens to sign-ins, mail and API calls without Redis, under the stores and modes in force.
fn outages(limits: &Limits) -> [&'static str; 3] {
    let say = |policy: &Policy, allow, refuse| match (policy.store(), policy.outage()) {
        (Some(Store::Database), _) => "nothing changes: this limit counts in the database.",
        (Some(Store::Memory), _) => "nothing changes: each server counts in its own memory.",
        (_, Outage::Allow) => allow,
        (_, Outage::Refuse) => refuse,
        (_, Outage::Share) => {
            "each server counts in memory, and admits only its share of the limit."
        }
        _ => "each server keeps counting in memory, and admits up to the limit.",
    };
    [
        say(
            limits.auth.policy(),
            "guesses are not counted and an alert is raised. Running locks still hold.",
            "nobody can sign in.",
        ),
        say(
            limits.email.policy(),
            "mail is sent and an alert is raised. Reset links still arrive.",
            "notes are refused, and links and notices wait.",
        ),
        say(
            limits.api.policy(),
            "calls are served and an alert is raised. Customers keep working.",
            "calls are refused.",
        ),
    ]
}

pub(super) async fn mail_budget(services: &Services, to: &EmailAddress) -> Budget {
    let (limit, mailbox) = services.limits.email.of(to);
    let decision = limit.peek(&mailbox).await;
    budget(limit.policy(), decision.remaining(), decision.resets_in())
}

fn budget(policy: &Policy, remaining: Option<u32>, resets_in: Option<Duration>) -> Budget {
    let rate = policy.rate();
    // A calendar rate reports the end of its period even when nothing has been spent. Show no
    // countdown in that case, since the budget is already full.
    let is_full = remaining == Some(rate.capacity());
    Budget {
        rate_in_words: in_words(rate),
        limit: rate.limit(),
        window_seconds: rate.window().as_secs().max(1),
        burst: rate.burst(),
        refuses_uncounted: policy.outage() == Outage::Refuse,
        remaining,
        resets_in_seconds: if is_full { 0 } else { resets_in.unwrap_or_default().as_secs() },
    }
}

fn in_words(rate: Rate) -> String {
    match rate.calendar() {
        Some((unit, zone)) => format!("{} per calendar {unit} ({zone})", rate.limit()),
        None => words::rate(rate.limit(), rate.window(), rate.burst()),
    }
}
