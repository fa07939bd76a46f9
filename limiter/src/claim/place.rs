//! A place for work in flight, from when it is asked for until it is freed.
//!
//! In the key's record, a place is a [hold](crate::rules::Hold), which lapses unless it is renewed.

use std::{sync::Arc, time::Duration};

use scopeguard::ScopeGuard;
use tokio::{sync::watch, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Key, Rate,
    counter::Counter,
    rules::{Answer, Call, CountedIn, Id, Op, Verdict},
};

/// A hold is renewed this many times before it would lapse, so a few late renewals lose no place.
const RENEWALS_BEFORE_IT_LAPSES: u32 = 4;

/// How soon to try again if the store was not told of the place.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A place that is held. Dropping it frees the place.
#[derive(Debug)]
pub(crate) struct Place(ScopeGuard<Job, fn(Job)>);

/// What it takes to renew and to release one hold.
#[derive(Clone, Debug)]
struct Job {
    counter: Arc<Counter>,
    key: Key,
    rate: Rate,
    hold: Id,
    freed: CancellationToken,
}

impl Place {
    /// Asks for a place. If this future is dropped while the store has the call, the place is freed again.
    pub(super) async fn take(
        counter: &Arc<Counter>,
        key: &Key,
        rate: Rate,
    ) -> (Answer, Option<Self>) {
        let job = Job {
            counter: Arc::clone(counter),
            key: key.clone(),
            rate,
            hold: Id::random(),
            freed: CancellationToken::new(),
        };
        let release: fn(Job) = |job| job.counter.background().detach(job.release());
        let job = scopeguard::guard(job, release);
        // Subscribed before the call, so that no loss of data after the call is missed.
        let backend = counter
            .backend()
            .map(|backend| (backend, backend.write_backs.possible_losses.subscribe()));

        let answer = job.send(Op::Reserve).await;
        if answer.verdict != Verdict::Allowed {
            // There is nothing to release, so the guard is disarmed.
            ScopeGuard::into_inner(job);
            return (answer, None);
        }
        if let Some((backend, possible_losses)) = backend {
            backend.thread.spawn(job.clone().keep_renewed(answer, possible_losses));
        }
        (answer, Some(Self(job)))
    }

    /// Frees the place as a drop does, and returns how the key then stands.
    pub(super) async fn free(self) -> Answer {
        ScopeGuard::into_inner(self.0).release().await
    }
}

impl Job {
    /// Renews the hold until the place is freed. A renewal also adds a hold that the store lacks, so one
    /// is sent as soon as the store may have lost data. `answer` is the one that granted the place.
    async fn keep_renewed(self, mut answer: Answer, mut possible_losses: watch::Receiver<()>) {
        let usual_pause = self.counter.shared.hold_jobs_for / RENEWALS_BEFORE_IT_LAPSES;
        loop {
            let is_in_the_store = answer.receipt.counted_in == CountedIn::Store;
            let pause = if is_in_the_store { usual_pause } else { usual_pause.min(RETRY_AFTER) };
            tokio::select! {
                biased;
                () = self.freed.cancelled() => return,
                _ = possible_losses.changed() => {}
                () = sleep(pause) => {}
            }
            answer = self.send(Op::Renew).await;
            if self.freed.is_cancelled() {
                // That renewal may have reached the store after the release, and added the hold again.
                return self.counter.background().detach(self.release());
            }
        }
    }

    async fn release(self) -> Answer {
        self.freed.cancel();
        self.send(Op::Release).await
    }

    async fn send(&self, op: fn(Id) -> Op) -> Answer {
        self.counter.decide(&self.key, Call::new(op(self.hold), self.rate)).await
    }
}
