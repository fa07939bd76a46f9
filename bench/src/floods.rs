//! Floods that must neither switch a limit off nor keep an owner out.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use chaos::Redis;
use reqwest::{Client, StatusCode, header::SET_COOKIE};

use crate::{
    figures::{Figure, Who},
    report::Samples,
    servers::{PASSWORD, SQLITE, Server, client},
    tools::empty,
    wrk::{POLICIES, Wrk},
};

const OWNER: &str = "ana@example.com";
const FLOODER: &str = "bruno@example.com";

pub async fn round(redis: &Redis, length: Duration, samples: &mut Samples) -> Result<()> {
    empty(redis).await?;
    let (server, client) = (Server::catraca(redis, "1/1h", SQLITE).await?, client()?);
    let mut cookies = Vec::new();
    for email in [OWNER, FLOODER] {
        server.add_user(email)?;
        cookies.push(sign_in(&client, &server, email, "").await?.context("no sign-in")?);
    }
    let home = client.get(server.url("/")).send().await?.text().await?;
    let hash = home.split("/assets/").nth(1).and_then(|rest| rest.split('/').next());
    let wasm = format!("/assets/{}/islands_bg.wasm", hash.context("no assets")?);
    let right_password = format!("email={FLOODER}&password={}", PASSWORD.replace(' ', "+"));
    let costly = "4@8({[<3691!|70$5+%2".bytes().map(|byte| format!("%{byte:02X}"));
    let costly = format!("password={}", costly.collect::<String>().repeat(5));
    let session = format!("Cookie: {}", cookies[1]);

    let one_client = Wrk { addresses: 1, ..Wrk::CALLS };
    let floods = [
        Wrk { path: &wasm, connections: 100, header: Some("Accept-Encoding: gzip"), ..one_client },
        Wrk { path: "/api/docs", connections: 1000, ..one_client },
        Wrk { connections: 300, ..Wrk::GUESSES },
        Wrk { path: "/login", connections: 1100, form: &right_password, ..one_client },
        Wrk {
            path: "/account/password",
            connections: 300,
            header: Some(&session),
            form: &costly,
            ..one_client
        },
    ];
    // This spends the one call, so any that is served from now on was not metered.
    client.get(server.url(POLICIES)).send().await?;
    let (mut unmetered, mut slowest) = (0, Duration::ZERO);
    for flood in floods {
        let watch = async {
            loop {
                let call = client.get(server.url(POLICIES)).send().await?;
                unmetered += u32::from(call.status().is_success());
                let start = Instant::now();
                while sign_in(&client, &server, OWNER, &cookies[0]).await?.is_none() {}
                slowest = slowest.max(start.elapsed());
            }
        };
        tokio::select! {
            load = flood.run(server.address(), length) => ensure!(load?.requests > 0, "no flood on {}", flood.path),
            failed = watch => return failed,
        }
    }
    // A refusal that is answered from memory proves nothing, so the server's own word counts too.
    unmetered += u32::from(server.has_logged("store_d"));
    samples.add(Figure::UnmeteredInFloods, Who::Ours, unmetered.into());
    samples.add(Figure::SignInInFloods, Who::Ours, slowest.as_secs_f64());
    Ok(())
}

/// Returns the browser's new cookies, or `None` if it was told to try again.
pub async fn sign_in(
    client: &Client,
    server: &Server,
    email: &str,
    cookies: &str,
) -> Result<Option<String>> {
    let request = client.post(server.url("/login")).header("cookie", cookies);
    let answer = request.form(&[("email", email), ("password", PASSWORD)]).send().await?;
    if answer.status() == StatusCode::SERVICE_UNAVAILABLE {
        return Ok(None);
    }
    ensure!(answer.status() == StatusCode::SEE_OTHER, "a sign-in got {}", answer.status());
    let cookies = answer.headers().get_all(SET_COOKIE).iter();
    let pairs = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
    Ok(Some(pairs.collect::<Vec<_>>().join("; ")))
}
