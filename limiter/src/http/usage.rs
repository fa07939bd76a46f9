//! How a handler reports what a request has really cost.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bill::SharedBill;
use crate::Quota;

/// What a request has really used. [`QuotaLayer`](super::QuotaLayer) puts one into each request's
/// extensions. If layers are stacked, it reports to all of them.
///
/// The layer settles its charge once the handler has answered and the last clone of this is dropped. So
/// move a clone into a streamed body, and whatever it has added is charged when the stream ends or the
/// client hangs up. A place for work in flight is held until then too, and at least until the body ends.
///
/// ```
/// use axum::{Extension, body::Body, extract::State};
/// use futures_util::{StreamExt, stream};
/// use limiter::{Quota, http::Usage};
///
/// async fn reply(State(tokens): State<Quota>, Extension(usage): Extension<Usage>) -> Body {
///     // Without this, a client that hangs up before the first word would be charged the estimate.
///     usage.add(&tokens, 0);
///     Body::from_stream(stream::iter(["one ", "two ", "three"]).map(move |word| {
///         usage.add(&tokens, 1);
///         Ok::<_, std::io::Error>(word)
///     }))
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// One from each layer that has charged the request.
    pub(super) bills: SmallVec<[Arc<SharedBill>; 1]>,
}

impl Usage {
    /// Adds to what the request has used of `quota`. The total will replace the claim's estimate, as by
    /// [`Charge::settle_one`](crate::Charge::settle_one), even if the response is an error.
    ///
    /// If nothing is added for a limit, a success keeps its estimate. So add 0 to make a success free. Points
    /// for a quota that no layer has claimed are ignored.
    pub fn add(&self, quota: &Quota, points: u32) {
        self.bills.iter().for_each(|bill| bill.add(quota, points));
    }
}
