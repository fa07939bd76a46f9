use std::time::Duration;

use crate::{Event, Policy, Source};

/// Hears what a limiter does, for alerts and metrics.
///
/// It is called in the middle of the limiter's work, on the caller's thread or the limiter's own, so it
/// must not block. If it panics, the limiter logs that and goes on.
///
/// ```
/// use limiter::{Event, Limiter, Observer};
///
/// struct Pager;
///
/// impl Observer for Pager {
///     fn event(&self, event: &Event) {
///         if let Event::StoreDown { shard, cause, .. } = event {
///             eprintln!("wake somebody for {shard}: {cause}");
///         }
///     }
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let limiter = Limiter::builder().observer(Pager).start()?;
///     limiter.shut_down(std::time::Duration::from_secs(2)).await?;
///     Ok(())
/// }
/// ```
#[allow(unused_variables)]
pub trait Observer: Send + Sync + 'static {
    /// Something that an operator should know.
    fn event(&self, event: &Event) {}

    /// A quota was consumed, or a guard was asked for a point.
    fn decision(&self, policy: &Policy, outcome: Outcome, source: Source) {}

    /// A call to a store, which may have carried many decisions, was answered or given up.
    fn store_call(&self, took: Duration) {}
}

/// How a decision went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The caller went ahead.
    Allowed,
    /// Over the quota, or locked.
    Refused,
    /// Refused, but over no limit: see [`Denial`](crate::Denial) and
    /// [`Source::Unavailable`].
    Busy,
    /// The caller went ahead only because the policy is [log-only](Policy::log_only).
    WouldRefuse,
}
