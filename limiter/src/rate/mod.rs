#[cfg(feature = "calendar")]
mod calendar;
mod text;

use std::time::{Duration, SystemTime};

#[cfg(feature = "calendar")]
use self::calendar::Calendar;
use crate::{
    ConfigError,
    duration::{LONGEST, in_range},
    rules::{Millis, Moment, Period, millis},
};

/// The end of the year 9999, which is the last time that can be written as text.
const LAST_TIME: Duration = Duration::from_secs(253_402_300_799);

/// How much a key may have. It parses from text, and serde reads and writes the same text.
///
/// | Parses from | Means |
/// |---|---|
/// | `"100/1m"` | A fixed window, which starts at its first spend. Twice the limit can pass around a window's end. |
/// | `"50/1s burst 10"` | A smooth rate, by GCRA. At most `burst + rate × t` pass in any time `t`. |
/// | `"500/calendar day America/Sao_Paulo"` | A period that ends on the calendar: an `hour`, a `day`, a `week` from Monday, or a `month`. The zone is UTC unless one is given. |
/// | `"500/until 2027-01-17T00:00:00Z"` | One period, with [an end that you name](Self::until). |
/// | `"3 in flight"` | At most so many pieces of [work at a time](Self::in_flight). |
/// | `"not included"` | [Nothing at all](Self::NOT_INCLUDED). |
///
/// `"100/min"` and `"100 per minute"` are the same as `"100/1m"`. `"1000/month"` is a fixed window of
/// 30.44 days, and not a calendar month.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    limit: u32,
    window: Duration,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Window,
    Smooth {
        burst: u32,
    },
    Period(Period),
    /// No rule sees this kind, because [`Rate::at`] turns it into a `Period` for each call.
    #[cfg(feature = "calendar")]
    Calendar(Calendar),
    InFlight,
    NotIncluded,
}

impl Rate {
    /// For a plan that does not include something. Every claim at this rate is refused with
    /// [`Reason::NotIncluded`](crate::Reason::NotIncluded), in every outage mode, and the store is not asked.
    pub const NOT_INCLUDED: Self =
        Self { limit: 0, window: Duration::ZERO, kind: Kind::NotIncluded };

    /// A fixed window. Fails if `limit` is zero, or `window` is under a millisecond or over ten
    /// years.
    pub fn new(limit: u32, window: Duration) -> Result<Self, ConfigError> {
        Ok(Self { limit: above_zero(limit)?, window: in_range(window)?, kind: Kind::Window })
    }

    /// A period that ends at `end` by the store's clock, such as a subscription's next renewal. Fails if
    /// `limit` is zero, or `end` is before 1970 or after 9999.
    ///
    /// Calls that name the same end share a count, and another end starts from zero. Once the end has
    /// passed, a call is refused and told to try again in a second, by when it should name the next end.
    pub fn until(limit: u32, end: SystemTime) -> Result<Self, ConfigError> {
        let end = end.duration_since(SystemTime::UNIX_EPOCH).ok().filter(|end| *end <= LAST_TIME);
        let period = Period { begins: 0, ends: millis(end.ok_or(ConfigError::Time)?) };
        Ok(Self { limit: above_zero(limit)?, window: Duration::ZERO, kind: Kind::Period(period) })
    }

    /// At most `limit` pieces of work at a time. Fails if `limit` is zero.
    ///
    /// A [claim](crate::Quota::claim) takes one *place*, whatever its cost. Its
    /// [`Charge`](crate::Charge) holds the place until it is dropped, settled or refunded. A place
    /// whose process has died lapses within 20 seconds.
    ///
    /// Each call reads all the places of its key, so this suits limits of up to about a thousand.
    ///
    /// ```
    /// use limiter::{Key, Limiter, Outage, Policy};
    ///
    /// #[tokio::main]
    /// async fn main() -> Result<(), Box<dyn std::error::Error>> {
    ///     let limiter = Limiter::builder().start()?;
    ///     let policy = Policy::new("exports", "1 in flight".parse()?, Outage::LimitLocally);
    ///     let exports = limiter.quota(policy)?;
    ///     let customer = Key::new("acme");
    ///
    ///     // `let _ =` would drop the charge, and so free the place at once.
    ///     let running = exports.claim(&customer).spend().await?;
    ///     assert!(exports.claim(&customer).spend().await.is_err());
    ///     drop(running);
    ///     assert!(exports.claim(&customer).spend().await.is_ok());
    ///     Ok(())
    /// }
    /// ```
    pub fn in_flight(limit: u32) -> Result<Self, ConfigError> {
        Ok(Self { limit: above_zero(limit)?, window: Duration::ZERO, kind: Kind::InFlight })
    }

    /// The same rate with another limit, as in `plan.with_limit(plan.limit() + 5000)`. Its window, calendar,
    /// end and burst stay. Fails if `limit` is zero or too low for the burst, and for
    /// [`NOT_INCLUDED`](Self::NOT_INCLUDED), which has no window to keep.
    pub fn with_limit(self, limit: u32) -> Result<Self, ConfigError> {
        let changed = Self { limit: above_zero(limit)?, ..self };
        match self.kind {
            Kind::NotIncluded => Err(ConfigError::Rate),
            Kind::Smooth { burst } => changed.with_burst(burst),
            _ => Ok(changed),
        }
    }

    /// The same rate made smooth: points come back one by one, and at most `burst` can be saved up.
    /// Fails if `burst` is zero or would take over ten years to come back, if the window is no
    /// whole number of milliseconds, or if the rate is neither a fixed window nor smooth already.
    pub fn with_burst(self, burst: u32) -> Result<Self, ConfigError> {
        if !matches!(self.kind, Kind::Window | Kind::Smooth { .. }) {
            return Err(ConfigError::BurstWithoutWindow);
        }
        let refill = self.window.as_micros() * u128::from(burst) / u128::from(self.limit);
        if burst == 0 || refill > LONGEST.as_micros() {
            return Err(ConfigError::Burst);
        }
        if !self.window.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(ConfigError::Duration);
        }
        Ok(Self { kind: Kind::Smooth { burst }, ..self })
    }

    /// How many points there are for each window, or how many places.
    pub fn limit(self) -> u32 {
        self.limit
    }

    /// How long a window lasts. For a calendar rate it is an hour, 24 hours, 7 days or 31 days, though
    /// a given period can differ. It is zero for the rates that do not repeat: one with a named end,
    /// work in flight, and one that is not included.
    pub fn window(self) -> Duration {
        self.window
    }

    /// `None` unless the rate is smooth.
    pub fn burst(self) -> Option<u32> {
        if let Kind::Smooth { burst } = self.kind { Some(burst) } else { None }
    }

    /// The unit and the zone of a calendar rate, such as `("day", "America/Sao_Paulo")`.
    pub fn calendar(self) -> Option<(&'static str, &'static str)> {
        match self.kind {
            #[cfg(feature = "calendar")]
            Kind::Calendar(Calendar { unit, zone }) => Some((unit.into(), zone)),
            _ => None,
        }
    }

    /// The most points that can be spent at once: the burst, or else the limit.
    pub fn capacity(self) -> u32 {
        self.burst().unwrap_or(self.limit)
    }

    pub(crate) fn window_millis(self) -> Millis {
        millis(self.window)
    }

    /// The rate for a call at the time that `now` tells. A calendar rate becomes the period that is
    /// running then. Any other rate stays as it is, and does not need the time.
    #[cfg_attr(not(feature = "calendar"), expect(unused_variables))]
    pub(crate) fn at(self, now: impl FnOnce() -> Moment) -> Self {
        match self.kind {
            #[cfg(feature = "calendar")]
            Kind::Calendar(calendar) => {
                Self { kind: Kind::Period(calendar.period_at(now())), ..self }
            }
            _ => self,
        }
    }

    /// The period in which a call at this rate can be counted, if it has one.
    pub(crate) fn period(self) -> Option<Period> {
        if let Kind::Period(period) = self.kind { Some(period) } else { None }
    }

    /// Whether a call at this rate can be counted `now`. Only a period ever ends.
    pub(crate) fn is_running(self, now: Moment) -> bool {
        self.period().is_none_or(|period| period.contains(now))
    }

    pub(crate) fn is_a_fixed_window(self) -> bool {
        matches!(self.kind, Kind::Window)
    }

    pub(crate) fn is_in_flight(self) -> bool {
        self.kind == Kind::InFlight
    }

    /// The share of one of `instances` processes: rounded down, but at least one point.
    pub(crate) fn divided_by(self, instances: u32) -> Self {
        let share = |points: u32| (points / instances).max(1);
        match self.kind {
            Kind::Smooth { burst } => {
                let window = self.window.saturating_mul(instances).min(LONGEST * 1000);
                Self { window, kind: Kind::Smooth { burst: share(burst) }, ..self }
            }
            _ => Self { limit: share(self.limit), ..self },
        }
    }
}

fn above_zero(limit: u32) -> Result<u32, ConfigError> {
    if limit == 0 { Err(ConfigError::Rate) } else { Ok(limit) }
}
