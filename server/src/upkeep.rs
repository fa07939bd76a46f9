//! The background loops of every instance, apart from the mail worker.

use std::time::Duration;

use tokio::{sync::Notify, time::sleep};

use crate::{
    accounts,
    db::Db,
    health, mail,
    overrides::{self, Follower},
    services::Services,
    telemetry::EVENTS,
};

const CLEAN_UP_EVERY: Duration = Duration::from_secs(3600);
const FOLLOW_OVERRIDES_EVERY: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

/// Runs until its future is dropped.
pub async fn run(services: Services, follower: Follower) {
    let email_limit_changed = Notify::new();
    tokio::join!(
        health::watch_database(&services),
        follow_overrides(&services, follower, &email_limit_changed),
        wake_mail(&services.db, &email_limit_changed),
        clean_up(&services.db)
    );
}

async fn follow_overrides(
    services: &Services,
    mut follower: Follower,
    email_limit_changed: &Notify,
) {
    let mut was_failing = false;
    loop {
        sleep(FOLLOW_OVERRIDES_EVERY).await;
        let email_changed_at = follower.email_changed_at;
        let result = follower.catch_up(&services.db, &services.limits.table.overrides).await;
        if let (Err(error), false) = (&result, was_failing) {
            let (instance, cause) = (&services.site.instance, error.to_string());
            tracing::warn!(target: EVENTS, event = "overrides_stale", instance, cause, "changes to the overrides cannot be read");
        }
        was_failing = result.is_err();
        if follower.email_changed_at != email_changed_at {
            email_limit_changed.notify_one();
        }
    }
}

/// Makes all waiting mail due whenever the `email` limit changes, since it may fit the new rate. It also does
/// so at start-up, since `EMAIL_LIMIT` may have changed.
async fn wake_mail(db: &Db, email_limit_changed: &Notify) {
    loop {
        match mail::wake_all(db).await {
            Ok(()) => email_limit_changed.notified().await,
            Err(error) => {
                tracing::warn!(%error, "waiting mail was not rescheduled");
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

async fn clean_up(db: &Db) {
    loop {
        let results = [
            accounts::clean_up(db).await,
            mail::clean_up(db).await,
            overrides::table::clean_up(db).await,
        ];
        if let Some(error) = results.into_iter().find_map(Result::err) {
            tracing::warn!(%error, "expired rows were not cleaned up");
        }
        sleep(CLEAN_UP_EVERY).await;
    }
}
