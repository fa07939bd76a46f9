use chaos::Signal;
use reqwest::Method;
use tokio::net::TcpStream;

use crate::support::*;

fn redis_address(demo: &Server) -> String {
    demo.log().split_once("redis://").unwrap().1.lines().next().unwrap().into()
}

#[tokio::test]
async fn the_demo_prints_accounts_that_work_and_leaves_no_redis_behind() {
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = catraca(&["demo"]);
        command.env("TMPDIR", scratch.path());
        let mut demo = Server::start(command).await;
        assert!(demo.log().contains(ANA) && demo.log().contains(PASSWORD));
        assert_eq!(demo.stranger().sign_in(ANA).await, 303);

        let redis = redis_address(&demo);
        assert!(TcpStream::connect(&redis).await.is_ok());
        demo.signal(signal);
        until("its Redis is gone", async || TcpStream::connect(&redis).await.is_err()).await;
        if signal != Signal::KILL {
            until("its files are gone", async || scratch.path().read_dir().unwrap().count() == 0)
                .await;
        }
    }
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
    assert_eq!(visitor.get("/lab/state").await.json()["redis"], "Running");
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
    visitor.post("/lab/mail", &[]).await;
    // Each of the two servers counts alone.
    assert_eq!(visitor.get("/lab/state").await.json()["lanes"][1]["score"]["too_many"], 5);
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
    let (lab, api) =
        (demo.stranger().get("/lab/state").await.json(), demo.stranger().call_api().await.json());
    for (lane, policy) in
        lab["lanes"].as_array().unwrap().iter().zip(api["policies"].as_array().unwrap())
    {
        assert!(lane["policy"].as_str().unwrap().starts_with(&format!("{} ", policy["limit"])));
        let chosen = lane["modes"].as_array().unwrap().iter().find(|mode| mode["chosen"] == true);
        assert_eq!(chosen.unwrap()["label"], policy["redis_down"]);
    }
    demo.stop().await;
}
