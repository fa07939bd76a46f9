//! The charge that a layer made for one request, from then until it is settled.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    response::Response,
};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use scopeguard::ScopeGuard;

use super::write_headers;
use crate::{
    Charge, Decision, Key, Policy, Quota,
    claim::{Answered, AnsweredParts, Part, Place, settle_each},
};

/// What one request has cost at one limit. See [`QuotaLayer::on_settled`](super::QuotaLayer::on_settled).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settlement {
    /// Whose request it was.
    pub key: Key,
    /// The limit, at the rate of the claim.
    pub policy: Policy,
    /// The request's final cost.
    pub points: u32,
    /// Where the key stands after it. That includes the estimates of the key's other running requests.
    pub decision: Decision,
}

pub(super) type OnSettled = dyn Fn(Settlement) + Send + Sync;

/// A [`Bill`] that the layer shares with each clone of the request's [`Usage`](super::Usage). Whichever of
/// them lets go last settles it.
pub(super) struct SharedBill {
    bill: Mutex<ScopeGuard<Bill, fn(Bill)>>,
    /// The charge's places for work in flight. The response's body shares them.
    places: Vec<Arc<Place>>,
}

struct Bill {
    parts: AnsweredParts,
    /// The total that the handler has reported for each quota.
    reported: Vec<(Quota, u32)>,
    has_failed: bool,
    on_settled: Option<Arc<OnSettled>>,
}

impl SharedBill {
    pub fn new(charge: Charge, on_settled: Option<Arc<OnSettled>>) -> Arc<Self> {
        let mut parts = charge.parts;
        let places = parts.iter_mut().filter_map(|answered| answered.place.take()).collect();
        let bill = Bill { parts, reported: Vec::new(), has_failed: false, on_settled };
        let bill = scopeguard::guard(bill, Bill::settle_in_the_background as fn(Bill));
        Arc::new(Self { bill: Mutex::new(bill), places })
    }

    pub fn add(&self, quota: &Quota, points: u32) {
        let reported = &mut self.bill.lock().reported;
        match reported.iter_mut().find(|(known, _)| Arc::ptr_eq(&known.counter, &quota.counter)) {
            Some((_, total)) => *total = total.saturating_add(points),
            None => reported.push((quota.clone(), points)),
        }
    }

    pub fn note_the_failure(&self) {
        self.bill.lock().has_failed = true;
    }

    /// Adds the rate-limit headers to the handler's response. If nothing more can be reported, the bill is
    /// settled first, so that they show the new figures.
    pub async fn finish(self: Arc<Self>, mut response: Response) -> Response {
        let places = self.places.clone();
        let parts = match Arc::try_unwrap(self) {
            Ok(last) => ScopeGuard::into_inner(last.bill.into_inner()).settle_now().await,
            Err(shared) => shared.bill.lock().parts.clone(),
        };
        write_headers(parts.iter().map(Answered::decision), response.headers_mut());
        if places.is_empty() {
            return response;
        }
        response.map(|body| Body::new(BodyWithPlaces { body, places }))
    }
}

impl Bill {
    /// The cost that replaces the estimate, or `None` if the estimate stands.
    fn actual_cost(&self, part: &Part) -> Option<u32> {
        let reported =
            self.reported.iter().find(|(quota, _)| Arc::ptr_eq(&quota.counter, &part.counter));
        match reported {
            Some((_, total)) => Some(*total),
            // A limit that was given no cost counts calls, and a call that failed is still a call.
            None if self.has_failed && part.cost.is_some() => Some(0),
            None => None,
        }
    }

    fn has_work_to_do(&self) -> bool {
        let changes = |answered: &Answered| self.actual_cost(&answered.part).is_some();
        self.on_settled.is_some() || self.parts.iter().any(changes)
    }

    async fn settle_now(self) -> AnsweredParts {
        if !self.has_work_to_do() {
            return self.parts;
        }
        self.parts[0].part.counter.background().finish(self.settle()).await
    }

    fn settle_in_the_background(self) {
        if self.has_work_to_do() {
            self.parts[0].part.counter.background().detach(self.settle());
        }
    }

    async fn settle(self) -> AnsweredParts {
        let settled = settle_each(self.parts.clone(), |part| self.actual_cost(part)).await;
        let Some(on_settled) = &self.on_settled else { return settled };
        for answered in settled.iter().filter(|answered| !answered.part.rate.is_in_flight()) {
            let (part, (policy, decision)) = (&answered.part, answered.decision());
            let points = self.actual_cost(part).unwrap_or(part.points());
            on_settled(Settlement { key: part.key.clone(), policy, points, decision });
        }
        settled
    }
}

impl fmt::Debug for SharedBill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedBill").finish_non_exhaustive()
    }
}

/// A body that holds the places until it ends or is dropped.
struct BodyWithPlaces {
    body: Body,
    places: Vec<Arc<Place>>,
}

impl HttpBody for BodyWithPlaces {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() {
            // The inner body is dropped too, since it may have a `Usage`, which also holds the places.
            self.body = Body::empty();
            self.places.clear();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
