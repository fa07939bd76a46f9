//! A place for work in flight, from when it is asked for until it is freed.
//!
//! A place is stored as a *hold*: a random id, and the time when it lapses. The *lease* is how long a hold
//! lasts from its last renewal.

use std::{sync::Arc, time::Duration};

use scopeguard::ScopeGuard;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Key, Rate, Source,
    counter::Counter,
    rules::{Answer, Call, HoldId, Op, Verdict},
};

/// A hold is renewed this many times in one lease, so a few late renewals lose no place.
const RENEWALS_IN_A_LEASE: u32 = 4;

/// How soon to try again if Redis was not told of the place.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A place that is held. Dropping it frees the place.
#[derive(Debug)]
pub(crate) struct Place(ScopeGuard<Holder, fn(Holder)>);

/// What it takes to renew and to release one hold.
#[derive(Clone, Debug)]
struct Holder {
    counter: Arc<Counter>,
    key: Key,
    rate: Rate,
    hold: HoldId,
    freed: CancellationToken,
}

impl Place {
    /// Asks for a place. If this future is dropped while Redis has the call, the place is freed again.
    pub(super) async fn take(
        counter: &Arc<Counter>,
        key: &Key,
        rate: Rate,
    ) -> (Answer, Option<Self>) {
        let holder = Holder {
            counter: Arc::clone(counter),
            key: key.clone(),
            rate,
            hold: HoldId::random(),
            freed: CancellationToken::new(),
        };
        let release: fn(Holder) = |holder| holder.counter.background().detach(holder.release());
        let holder = scopeguard::guard(holder, release);
        // Subscribed before the call, so that no loss of data after the call is missed.
        let redis =
            counter.shared.redis.as_ref().map(|redis| (redis, redis.new_epochs.subscribe()));

        let answer = holder.send(Op::Reserve).await;
        if answer.verdict != Verdict::Allowed {
            // There is nothing to release, so the guard is disarmed.
            ScopeGuard::into_inner(holder);
            return (answer, None);
        }
        if let Some((redis, new_epochs)) = redis {
            redis.thread.spawn(holder.clone().keep_renewed(answer.source, new_epochs));
        }
        (answer, Some(Self(holder)))
    }

    /// Frees the place as a drop does, and returns how the key then stands.
    pub(super) async fn free(self) -> Answer {
        ScopeGuard::into_inner(self.0).release().await
    }
}

impl Holder {
    /// Renews the hold until the place is freed. A renewal also adds a hold that Redis lacks, so one is
    /// sent as soon as Redis is back from an outage. `source` is where the place was granted.
    async fn keep_renewed(self, mut source: Source, mut new_epochs: watch::Receiver<()>) {
        let usual_pause = self.counter.shared.lease / RENEWALS_IN_A_LEASE;
        loop {
            let pause =
                if source == Source::Redis { usual_pause } else { usual_pause.min(RETRY_AFTER) };
            tokio::select! {
                biased;
                () = self.freed.cancelled() => return,
                _ = new_epochs.changed() => {}
                () = sleep(pause) => {}
            }
            source = self.send(Op::Renew).await.source;
            if self.freed.is_cancelled() {
                // That renewal may have reached Redis after the release, and added the hold again.
                return self.counter.background().detach(self.release());
            }
        }
    }

    async fn release(self) -> Answer {
        self.freed.cancel();
        self.send(Op::Release).await
    }

    async fn send(&self, op: fn(HoldId) -> Op) -> Answer {
        self.counter.decide(&self.key, Call { op: op(self.hold), rate: self.rate }).await
    }
}
