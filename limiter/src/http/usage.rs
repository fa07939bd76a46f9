//! How a handler settles the charge that a layer made for its request.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use axum::body::{Body, Bytes, HttpBody};
use futures_util::FutureExt;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::{Charge, Quota};

/// What a request has really used. [`QuotaLayer`](super::QuotaLayer) puts one into each request's
/// extensions, and layers that are stacked share it.
///
/// The layer's charge is settled when the last clone is dropped. So move a clone into a streamed body,
/// and whatever it has added is charged when the stream ends or the client hangs up. A place for work
/// in flight is held until then too, and at least until the body ends.
///
/// ```
/// use axum::{Extension, body::Body, extract::State};
/// use futures_util::{StreamExt, stream};
/// use limiter::{Quota, http::Usage};
///
/// async fn reply(State(tokens): State<Quota>, Extension(usage): Extension<Usage>) -> Body {
///     Body::from_stream(stream::iter(["one ", "two ", "three"]).map(move |word| {
///         usage.add(&tokens, 1);
///         Ok::<_, std::io::Error>(word)
///     }))
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Usage(Arc<Mutex<Unsettled>>);

#[derive(Debug, Default)]
struct Unsettled {
    /// One from each layer.
    charges: SmallVec<[Charge; 1]>,
    totals: Vec<(Quota, u32)>,
}

impl Usage {
    /// Adds to what the request has used of `quota`. The total will replace the claim's estimate, as by
    /// [`Charge::settle_one`]. A limit to which nothing is added keeps its estimate, so add 0 to make
    /// a request free.
    pub fn add(&self, quota: &Quota, points: u32) {
        let totals = &mut self.0.lock().totals;
        match totals.iter_mut().find(|(known, _)| Arc::ptr_eq(&known.0, &quota.0)) {
            Some((_, total)) => *total = total.saturating_add(points),
            None => totals.push((quota.clone(), points)),
        }
    }

    pub(super) fn settle_later(&self, charge: Charge) {
        self.0.lock().charges.push(charge);
    }

    /// Returns the same body, which keeps this clone until it ends or is dropped.
    pub(super) fn keep_until_the_end_of(self, body: Body) -> Body {
        Body::new(BodyWithUsage { body, usage: Some(self) })
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        for charge in &mut self.charges {
            for (quota, total) in &self.totals {
                // One poll begins the settlement, and the limiter's own thread finishes it.
                charge.settle_one(quota, *total).now_or_never();
            }
        }
    }
}

struct BodyWithUsage {
    body: Body,
    usage: Option<Usage>,
}

impl HttpBody for BodyWithUsage {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if frame.is_none() {
            // The inner body may have a clone too, so both are dropped.
            self.body = Body::empty();
            self.usage = None;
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
