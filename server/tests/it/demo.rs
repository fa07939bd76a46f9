use std::time::Duration;

use chaos::Signal;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

use crate::support::*;

fn redis_address(demo: &Server) -> String {
    demo.log().split_once("redis://").unwrap().1.lines().next().unwrap().into()
}

async fn lab(demo: &Server) -> Value {
    demo.stranger().get("/lab/state").await.json()
}

async fn press(demo: &Server, button: &str) -> u16 {
    demo.stranger().post(&format!("/lab/{button}"), &[]).await.status
}

/// How many of the picture's entries have this outcome, such as `Served`, or are of this kind, such as `Alert`.
async fn marks(demo: &Server, kind: &str) -> usize {
    let entries = lab(demo).await["picture"]["entries"].take();
    let is_wanted =
        |entry: &&Value| entry["Request"]["outcome"] == kind || entry.get(kind).is_some();
    entries.as_array().unwrap().iter().filter(is_wanted).count()
}

#[tokio::test]
async fn the_demo_prints_accounts_that_work_and_leaves_nothing_behind() {
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = catraca(&["demo"]);
        command.env("TMPDIR", scratch.path());
        let mut demo = Server::start(command).await;
        assert!(demo.log().contains(ANA) && demo.log().contains(PASSWORD));
        assert_eq!(demo.stranger().sign_in(ANA).await, 303);
        demo.stranger().get("/api/docs").await.assert(200, PASSWORD);

        let labs = || {
            let names = scratch.path().read_dir().unwrap().map(|file| file.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().starts_with("catraca-lab-")).count()
        };
        assert_eq!(labs(), 0, "the lab starts when it is first opened");
        let metrics = lab(&demo).await["metrics"][0].as_str().unwrap().to_owned();
        let lab_server = metrics.trim_start_matches("http://").trim_end_matches("/metrics");
        assert_eq!(labs(), 1);
        assert!(TcpStream::connect(lab_server).await.is_ok());

        let redis = redis_address(&demo);
        assert!(TcpStream::connect(&redis).await.is_ok());
        demo.signal(signal);
        until("its Redis is gone", async || TcpStream::connect(&redis).await.is_err()).await;
        until("its lab is gone", async || TcpStream::connect(lab_server).await.is_err()).await;
        if signal != Signal::KILL {
            until("its files are gone", async || scratch.path().read_dir().unwrap().count() == 0)
                .await;
        }
    }
}

#[tokio::test]
async fn ctrl_c_does_not_wait_for_the_comparison() {
    let scratch = tempfile::tempdir().unwrap();
    let mut command = catraca(&["demo"]);
    command.env("TMPDIR", scratch.path());
    let mut demo = Server::start(command).await;
    let comparing = tokio::spawn(demo.stranger().request(Method::POST, "/lab/compare").send());
    until("the comparison is playing", async || {
        lab(&demo).await["comparisons"][0]["trials"][0]["picture"]["entries"][0] != Value::Null
    })
    .await;

    demo.signal(Signal::INT);
    // A shutdown like that of `serve` would wait 10 s for the post.
    assert!(timeout(Duration::from_secs(9), demo.ends()).await.unwrap().success());
    assert!(comparing.await.unwrap().is_err());
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn only_the_demos_pages_load_the_labs_webassembly() {
    let mut demo = Server::start(catraca(&["demo"])).await;
    for (path, is_loaded) in [("/lab", true), ("/", false), ("/login", false)] {
        let page = demo.stranger().get(path).await.text;
        assert_eq!(
            (page.contains("demo_bg.wasm"), page.contains("islands_bg.wasm")),
            (is_loaded, !is_loaded)
        );
    }
    demo.stop().await;
}

#[tokio::test]
async fn the_labs_controls_refuse_another_site_and_a_foreign_host() {
    let mut demo = Server::start(catraca(&["demo"])).await;
    let visitor = demo.stranger();
    for (name, value) in [("origin", "https://other.example"), ("host", "rebound.example")] {
        assert_eq!(
            Reply::to(visitor.request(Method::POST, "/lab/kill").header(name, value)).await.status,
            403
        );
    }
    let read_mail = visitor.request(Method::GET, "/inbox").header("host", "rebound.example");
    assert_eq!(Reply::to(read_mail).await.status, 403);
    assert_eq!(lab(&demo).await["parts"]["redis"]["is_down"], false);
    demo.stop().await;
}

#[tokio::test]
async fn without_redis_server_the_demo_counts_in_memory_and_says_how_to_get_it() {
    let mut command = catraca(&["demo"]);
    command.env("PATH", "/nonexistent");
    let mut demo = Server::start(command).await;
    assert!(demo.log().contains("install redis-server"));
    let visitor = demo.stranger();
    visitor.get("/lab").await.assert(200, "apt install redis-server");
    visitor.post("/lab/kill", &[]).await.assert(409, "install redis-server");
    visitor.post("/lab/mode/email/refuse", &[]).await.assert(409, "install redis-server");
    for mode in lab(&demo).await["choice"]["modes"].as_array().unwrap() {
        assert_eq!((&mode["is_enabled"], &mode["is_chosen"]), (&json!(false), &json!(false)));
    }
    assert_eq!(press(&demo, "mail").await, 303);
    // Each of the two servers counts alone.
    assert_eq!(marks(&demo, "BeyondTheLimit").await, 3);
    assert_eq!(marks(&demo, "Served").await, 5 + 1, "the attacker's mails and the user's link");
    demo.stop().await;
}

#[tokio::test]
async fn the_demo_listens_on_loopback_only() {
    let output = catraca(&["demo", "--listen", "192.0.2.1:3000"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("LISTEN must be a loopback address"));
}

#[tokio::test]
async fn the_lab_names_the_limits_and_modes_that_are_the_defaults() {
    let mut demo = Server::start(catraca(&["demo"])).await;
    let api = demo.stranger().call_api().await.json();
    for policy in &api["policies"].as_array().unwrap()[..3] {
        press(&demo, &format!("surface/{}", policy["name"].as_str().unwrap())).await;
        let choice = lab(&demo).await["choice"].take();
        let mut numbers = choice["limit"].as_str().unwrap().split(|c: char| !c.is_ascii_digit());
        assert!(numbers.any(|number| number.parse().ok() == policy["limit"].as_u64()));
        let chosen = choice["modes"].as_array().unwrap().iter().find(|m| m["is_chosen"] == true);
        let default = format!("{} (default)", policy["redis_down"].as_str().unwrap());
        assert_eq!(chosen.unwrap()["label"], default);
    }
    demo.stop().await;
}

#[tokio::test]
async fn the_lab_sees_a_redis_that_is_stopped_from_outside_in_the_middle_of_traffic() {
    let mut demo = Server::start(catraca(&["demo"])).await;
    press(&demo, "surface/api").await;
    let stop_redis = async {
        until("the attack has begun", async || marks(&demo, "Served").await > 0).await;
        let mut redis = TcpStream::connect(redis_address(&demo)).await.unwrap();
        redis.write_all(b"SHUTDOWN NOSAVE\r\n").await.unwrap();
        until("both servers alert", async || marks(&demo, "Alert").await == 2).await;
        assert_eq!(lab(&demo).await["parts"]["redis"]["is_down"], true);
        press(&demo, "restart-a").await
    };
    assert_eq!(tokio::join!(press(&demo, "attack"), stop_redis), (303, 303));

    let answered = ["Served", "BeyondTheLimit", "Refused"].map(|mark| marks(&demo, mark));
    assert_eq!(join_all(answered).await.into_iter().sum::<usize>(), 16);
    assert_eq!(marks(&demo, "Alert").await, 3);
    demo.stop().await;
}

#[tokio::test]
async fn the_lab_takes_the_posts_that_have_no_button() {
    let mut demo = Server::start(catraca(&["demo"])).await;
    assert_eq!(press(&demo, "freeze").await, 303);
    assert_eq!(press(&demo, "guess-elsewhere").await, 303);
    assert_eq!(marks(&demo, "BeyondTheLimit").await, 6);
    assert_eq!(marks(&demo, "Served").await, 10 + 6, "the attacker's guesses and the user's tries");
    assert_eq!(press(&demo, "thaw").await, 303);
    assert_eq!(press(&demo, "kill").await, 303);
    assert_eq!(press(&demo, "guess").await, 303);
    demo.stranger().get("/lab").await.assert(200, "locked ");
    demo.stranger().post("/lab/thaw", &[]).await.assert(409, "Only a frozen Redis");
    demo.stop().await;
}
