//! Keeps asking all the sentinels of the URL for the primary, and gives it to [`Shards`].
//!
//! A sentinel that was cut off during a failover goes on naming the old primary. If each process
//! believed one sentinel, processes would count on different servers. So each process follows the
//! newest configuration that any sentinel reports.

use std::{collections::HashMap, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::{
    address::Address,
    connection::Connection,
    dialer::Dialer,
    discovery::{ASK_AT_MOST_EVERY, ASK_EVERY},
    layout::Layout,
    shards::Shards,
};
use crate::{StoreError, StoreErrorKind, store::within};

/// What one sentinel believes.
#[derive(Clone, Debug)]
struct Configuration {
    primary: Address,
    /// Sentinel's `config-epoch`, which each failover makes higher.
    epoch: u64,
}

type Answer = Result<Configuration, StoreError>;

/// Runs for ever.
pub(super) async fn follow(sentinels: &[Address], service: &str, dialer: &Dialer, shards: &Shards) {
    let numbered = sentinels.iter().enumerate().map(|(number, address)| {
        Box::pin(answers_of(address, service, dialer).map(move |answer| (number, answer)))
    });
    let mut answers = stream::select_all(numbered);
    let mut latest: Vec<Option<Answer>> = vec![None; sentinels.len()];
    let mut followed: Option<Configuration> = None;
    let start = Instant::now();

    while let Some((number, answer)) = answers.next().await {
        latest[number] = Some(answer.clone());
        let all_have_answered = latest.iter().all(Option::is_some);
        let Some((newest, votes)) = newest(&latest) else {
            // A known primary stays in use while no sentinel answers.
            if followed.is_none()
                && all_have_answered
                && let Err(error) = answer
            {
                shards.assign(&Layout::of_one_shard(Err(error)));
            }
            continue;
        };
        let should_follow = match &followed {
            // The quickest answer may be stale, so the first choice waits a moment for a majority.
            None => {
                all_have_answered || 2 * votes > sentinels.len() || start.elapsed() >= ASK_EVERY
            }
            // An older configuration usually means that only stale sentinels still answer, so it is
            // ignored. But epochs start again if the sentinels are set up anew, so it is followed once
            // the present primary is down.
            Some(followed) => newest.epoch >= followed.epoch || shards.any_is_down(),
        };
        if should_follow {
            if followed.is_none_or(|followed| followed.primary != newest.primary) {
                shards.assign(&Layout::of_one_shard(Ok(newest.primary.clone())));
            }
            followed = Some(newest.clone());
        }
    }
}

/// The configuration with the highest epoch, and how many sentinels name its primary. Among equal
/// epochs the majority wins, and then the address, so that all processes choose alike.
fn newest(answers: &[Option<Answer>]) -> Option<(&Configuration, usize)> {
    let all = || answers.iter().flatten().flatten();
    let with_votes =
        all().map(|one| (one, all().filter(|other| other.primary == one.primary).count()));
    with_votes.max_by_key(|(one, votes)| (one.epoch, *votes, &one.primary))
}

/// One sentinel's answers, without end. It is asked again sooner after a failure, on a new connection.
fn answers_of(address: &Address, service: &str, dialer: &Dialer) -> impl Stream<Item = Answer> {
    let first_turn = (None, Duration::ZERO);
    stream::unfold(first_turn, move |(connection, pause)| async move {
        sleep(pause).await;
        let asked = async {
            let connection = match connection {
                Some(connection) => connection,
                None => dialer.dial(address).await?,
            };
            Ok((within(dialer.timeout, ask(&connection, service)).await?, connection))
        };
        Some(match asked.await {
            Ok((configuration, connection)) => (Ok(configuration), (Some(connection), ASK_EVERY)),
            Err(error) => (Err(error), (None, ASK_AT_MOST_EVERY)),
        })
    })
}

async fn ask(sentinel: &Connection, service: &str) -> Answer {
    // `SENTINEL MASTER` also has an address, but during a failover it gives the old one with the new
    // epoch. The epoch is read first, so the address read next belongs to that epoch or a
    // later one.
    let details = sentinel.send::<HashMap<String, String>>("SENTINEL", &["MASTER", service]).await;
    let epoch = match details {
        Ok(details) => details.get("config-epoch").and_then(|epoch| epoch.parse().ok()),
        // An ACL may forbid the command. The epoch then counts as 0, as before any failover.
        Err(StoreError::Refused(_)) => None,
        Err(error) => return Err(error),
    };
    let primary: Option<(String, u16)> =
        sentinel.send("SENTINEL", &["GET-MASTER-ADDR-BY-NAME", service]).await?;
    let (host, port) = primary.ok_or_else(|| StoreErrorKind::UnknownService.error(service))?;
    Ok(Configuration { primary: Address::new(&host, port), epoch: epoch.unwrap_or(0) })
}
