//! The server with 100,000 overrides, beside one with none.

use std::time::Duration;

use anyhow::{Result, ensure};
use chaos::Redis;
use sqlx::{Connection, SqliteConnection};

use crate::{
    figures::{Figure, Who},
    http::counted_load,
    report::Samples,
    servers::{SQLITE, Server, client},
    tools::{OUR_KEYS, no_limit},
    wrk::{POLICIES, Wrk},
};

/// Half of wrk's addresses get a rate of their own. A quarter of the rows are for accounts. The rest are
/// other ranges, with 16 prefix lengths, so a client without an override is looked up 17 times.
const FILL: &str = "
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    INSERT INTO overrides SELECT
        CASE n % 4
            WHEN 1 THEN n || '@example.com'
            WHEN 3 THEN (11 + n / 1024) || '.' || (n / 4 % 256) || '.0.0/' || (16 + n / 4 % 16)
            ELSE '10.' || (n / 65536) || '.' || (n / 256 % 256) || '.' || (n % 256) || '/32'
        END,
        'api', '999999999/1h', 0, 0, NULL, n
    FROM numbers";

/// The two servers take turns this many times in a round, since the difference is smaller than the drift.
const TURNS: usize = 4;

pub async fn round(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    let without = Server::catraca(redis, &no_limit(), SQLITE).await?;
    let with = Server::catraca(redis, &no_limit(), SQLITE).await?;
    let mut db = SqliteConnection::connect(&with.sqlite_url()).await?;
    sqlx::raw_sql(FILL).execute(&mut db).await?;
    db.close().await?;
    time_to_follow(&with, "set api 77/1m --ip 192.0.2.1", true).await?;

    for _ in 0..TURNS {
        for (figure, server) in
            [(Figure::WithoutOverrides, &without), (Figure::WithOverrides, &with)]
        {
            let load = counted_load(redis, OUR_KEYS, Wrk::CALLS, server, length).await?;
            samples.add(figure, Who::Ours, load.per_second);
        }
    }
    let more_memory = with.megabytes().await? - without.megabytes().await?;
    samples.add(Figure::MemoryOfOverrides, Who::Ours, more_memory);

    // The change comes once wrk has prepared its requests, and is sending them.
    let change = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        time_to_follow(&with, "unset --ip 192.0.2.1", false).await
    };
    let (_, took) =
        tokio::try_join!(Wrk::CALLS.run(with.address(), Duration::from_secs(5)), change)?;
    samples.add(Figure::FollowingAnOverride, Who::Ours, took.as_secs_f64());
    Ok(())
}

/// Runs `catraca limits`, and returns how long after that the server's answers agree with it.
async fn time_to_follow(server: &Server, command: &str, sets_the_rate: bool) -> Result<Duration> {
    let client = client()?;
    let output = server.limits(command)?.output().await?;
    ensure!(output.status.success(), "{output:?}");
    let has_followed = async || {
        let answer =
            client.get(server.url(POLICIES)).header("x-forwarded-for", "192.0.2.1").send().await;
        answer.is_ok_and(|answer| (answer.headers()["x-ratelimit-limit"] == "77") == sets_the_rate)
    };
    Ok(chaos::until("the server follows", has_followed).await?)
}
