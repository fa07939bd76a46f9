//! The home page, which shows how much of each limit the visitor has left.

use app::{Budget, api_call::Caller, pages::Home};
use axum::{
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use leptos::prelude::*;
use leptos_axum::handle_server_fns_with_context;
use limiter::{Outage, Policy, Source, Store};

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
        None => Err(Budget::rate_in_words(limits.email.of_everyone().policy())),
    };
    let (api_limit, api_key) = limits.api.of(&UserOrIp::new(user, visitor.ip));
    let (auth, api) = (limits.auth.peek(&visitor.ip).await, api_limit.peek(&api_key).await);
    let auth = (auth.source() != Source::Exempt)
        .then(|| Budget::new(limits.auth.policy(), auth.remaining(), auth.resets_in()));
    let api = Budget::after(api_limit.policy(), api);
    let (email, address) = (user.map(|user| user.email.to_string()), visitor.ip.0.to_string());
    let outages = outages(limits);
    context.show(move || view! { <Home email address auth mail api outages /> }).await
}

/// Runs the server function of the page's button, which is in `app/src/api_call.rs`.
pub(super) async fn make_a_call(
    State(services): State<Services>,
    context: PageContext,
    visitor: Visitor,
    request: Request,
) -> Response {
    let user = context.session.as_ref().map(|session| &session.actor.user);
    let (quota, key) = services.limits.api.of(&UserOrIp::new(user, visitor.ip));
    let caller = Caller { user: user.map(|user| user.id.to_string()), quota, key };
    let provide = move || provide_context(caller.clone());
    let mut response = handle_server_fns_with_context(provide, request).await.into_response();
    // A 500 here means that Leptos could not decode the arguments, which is the client's fault. The server
    // function's refusals have statuses of their own.
    if response.status() == StatusCode::INTERNAL_SERVER_ERROR {
        *response.status_mut() = StatusCode::BAD_REQUEST;
    }
    response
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
            "mail is sent and an alert is raised. No reset link has to wait.",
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
    Budget::new(limit.policy(), decision.remaining(), decision.resets_in())
}
