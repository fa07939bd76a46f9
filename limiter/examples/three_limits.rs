//! Three limits, each with its own answer to "who suffers when Redis goes down?":
//!
//! | Surface | Limit | Key | Redis down |
//! |---|---|---|---|
//! | sign-in | 10 per 15 min, then a 30-minute progressive lock | IP | each instance limits in memory |
//! | email, through one gate | 5 per hour | recipient | allow, and alert |
//! | JSON API | 100 per min | user, else IP | allow, and alert |
//!
//! Run it with `--features sqlite`. `REDIS_URL`, `DATABASE_URL` and `LISTEN` override the defaults.

use std::{env, error::Error, net::SocketAddr, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, State},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use limiter::http::{QuotaLayer, too_many_requests};
use limiter::{Denial, Event, Guard, Key, Limiter, Observer, Outage, Policy, Quota, Refusal};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let setting = |name, default: &str| env::var(name).unwrap_or(default.into());
    let limiter = Limiter::builder()
        .redis(setting("REDIS_URL", "redis://127.0.0.1:6379"))
        // With this line, locks survive a Redis outage and a restart.
        .database(setting("DATABASE_URL", "sqlite://limits.db"))
        .observer(Alerts)
        .start()?;

    let auth = Policy::new("auth", "10/15m".parse()?, Outage::LimitLocally);
    let logins = limiter.guard(auth, "30m,1h,2h,4h".parse()?)?;
    let mails = limiter.quota(Policy::new("email", "5/1h".parse()?, Outage::Allow))?;
    let calls = limiter.quota(Policy::new("api", "100/1m".parse()?, Outage::Allow))?;
    limiter.ready().await?;

    let api_limit =
        QuotaLayer::by_client(move |request, ip| Some(calls.claim(&user(request).unwrap_or(ip))));
    let app = Router::new()
        .route("/login", post(sign_in).with_state(logins))
        .route("/invite", post(invite).with_state(mails))
        .route("/api/hello", get(async || "\"hello\"\n").layer(api_limit))
        .into_make_service_with_connect_info::<SocketAddr>();

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let listener = TcpListener::bind(setting("LISTEN", "127.0.0.1:8080")).await?;
    println!("try: curl -i -d 'a wrong password' {}/login", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    if let Err(error) = limiter.shut_down(Duration::from_secs(5)).await {
        eprintln!("the last counts may be lost: {error}");
    }
    Ok(())
}

/// The point is reserved before the check, so parallel guesses cannot pass the limit. If your check awaits
/// anything, spawn all of this, or a client could hang up before its failure is counted.
async fn sign_in(
    logins: State<Guard>,
    peer: ConnectInfo<SocketAddr>,
    password: String,
) -> Response {
    let lock = match logins.attempt(&Key::ip(peer.ip())).await {
        Ok(attempt) if password == "open sesame" => {
            attempt.release().await;
            return "Welcome.\n".into_response();
        }
        Ok(attempt) => attempt.fail().await.lock(),
        Err(Denial::Locked(lock)) => Some(lock),
        Err(_) => return (StatusCode::SERVICE_UNAVAILABLE, "Try again.\n").into_response(),
    };
    match lock {
        Some(lock) => too_many_requests("auth", lock.retry_after(), "Too many wrong passwords."),
        None => (StatusCode::UNAUTHORIZED, "Wrong password.\n").into_response(),
    }
}

async fn invite(State(mails): State<Quota>, recipient: String) -> Result<(), Refusal> {
    send_mail(&mails, &recipient, "You are invited.").await
}

/// The one gate. All mail goes through here, so no handler can skip the limit.
async fn send_mail(mails: &Quota, recipient: &str, text: &str) -> Result<(), Refusal> {
    let recipient = recipient.trim().to_lowercase();
    mails.claim(&Key::hashed(&recipient, "a recipient")).spend().await?;
    println!("mail to {recipient:?}: {text}");
    Ok(())
}

/// The user whose token the request has. Your tokens would be in a database.
fn user(request: &Parts) -> Option<Key> {
    (request.headers.get("authorization")? == "Bearer ana").then(|| Key::new("user-1"))
}

struct Alerts;

impl Observer for Alerts {
    fn event(&self, event: &Event) {
        if let Event::StoreDown { cause, .. } | Event::LockLogFailed { cause, .. } = event {
            eprintln!("alert: {}: {cause}", event.name());
        }
    }
}
