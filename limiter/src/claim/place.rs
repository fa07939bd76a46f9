//! A place for work in flight, from when it is asked for until it is freed.

use std::{sync::Arc, time::Duration};

use scopeguard::ScopeGuard;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Key, Rate, Source,
    counter::Counter,
    rules::{Answer, Call, HoldId, Op, Verdict},
};

/// A lease is renewed this many times in its length, so a few late renewals lose no place.
const RENEWALS_IN_A_LEASE: u32 = 4;

/// How soon to try again if Redis was not told of the place.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A place that is held. Dropping it frees the place.
#[derive(Debug)]
pub(crate) struct Place(ScopeGuard<Lease, fn(Lease)>);

/// What it takes to renew and to release one hold.
#[derive(Clone, Debug)]
struct Lease {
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
        let lease = Lease {
            counter: Arc::clone(counter),
            key: key.clone(),
            rate,
            hold: HoldId::random(),
            freed: CancellationToken::new(),
        };
        let release: fn(Lease) = |lease| lease.counter.background().start(lease.release());
        let lease = scopeguard::guard(lease, release);
        // Subscribed before the call, so that no loss of data after the call is missed.
        let redis =
            counter.shared.redis.as_ref().map(|redis| (redis, redis.new_epochs.subscribe()));

        let answer = lease.send(Op::Reserve).await;
        if answer.verdict != Verdict::Allowed {
            ScopeGuard::into_inner(lease);
            return (answer, None);
        }
        if let Some((redis, new_epochs)) = redis {
            redis.thread.spawn(lease.clone().keep_renewed(answer.source, new_epochs));
        }
        (answer, Some(Self(lease)))
    }

    /// Frees the place as a drop does, and returns how the key then stands.
    pub(super) async fn free(self) -> Answer {
        ScopeGuard::into_inner(self.0).release().await
    }
}

impl Lease {
    /// Renews the hold until the place is freed. A renewal also adds a hold that Redis lacks, so one is
    /// sent as soon as Redis is back from an outage. `source` is where the place was granted.
    async fn keep_renewed(self, mut source: Source, mut new_epochs: watch::Receiver<()>) {
        let usual_pause = self.counter.shared.lease / RENEWALS_IN_A_LEASE;
        while !self.freed.is_cancelled() {
            let pause =
                if source == Source::Redis { usual_pause } else { usual_pause.min(RETRY_AFTER) };
            tokio::select! {
                biased;
                () = self.freed.cancelled() => return,
                _ = new_epochs.changed() => {}
                () = sleep(pause) => {}
            }
            source = self.send(Op::Renew).await.source;
        }
        // The place was freed during that renewal, which may have reached Redis after the release.
        self.send(Op::Release).await;
    }

    async fn release(self) -> Answer {
        self.freed.cancel();
        self.send(Op::Release).await
    }

    async fn send(&self, op: fn(HoldId) -> Op) -> Answer {
        self.counter.decide(&self.key, Call { op: op(self.hold), rate: self.rate }).await
    }
}
