use std::time::Duration;

use app::{islands::Budget, pages::Home, words};
use axum::{extract::State, response::Response};
use limiter::{Key, Policy, Quota};

use super::Screen;
use crate::{accounts::Visitor, services::App};

pub(super) async fn show(State(app): State<App>, screen: Screen, visitor: Visitor) -> Response {
    let (limits, user) = (&app.limits, screen.session.as_ref().map(|session| &session.user));
    let auth = limits.auth.peek(&visitor.ip.key()).await;
    let mail_rate = limits.email.policy().rate();
    let mail = match user {
        Some(user) => Ok(quota_budget(&limits.email, &user.email.mailbox_key()).await),
        None => Err(words::rate(mail_rate.limit(), mail_rate.window())),
    };
    let api_key = user.map_or_else(|| visitor.ip.key(), |user| user.api_key());
    screen.show(Home {
        email: user.map(|user| user.email.to_string()),
        address: visitor.ip.0.to_string(),
        demo: app.site.is_demo,
        auth: budget(limits.auth.policy(), auth.remaining(), auth.resets_in()),
        mail,
        api: quota_budget(&limits.api, &api_key).await,
    })
}

pub(super) async fn quota_budget(quota: &Quota, key: &Key) -> Budget {
    let decision = quota.peek(key).await;
    budget(quota.policy(), decision.remaining(), decision.resets_in())
}

fn budget(policy: &Policy, remaining: Option<u32>, resets_in: Option<Duration>) -> Budget {
    Budget {
        limit: policy.rate().limit(),
        window_seconds: policy.rate().window().as_secs().max(1),
        remaining,
        resets_in_seconds: resets_in.unwrap_or_default().as_secs(),
    }
}
