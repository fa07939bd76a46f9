//! One stranger's flood of requests or connections, and whether other people are still served.

use chaos::Signal;
use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet};

use crate::support::*;

/// With these, a frozen Redis holds up API calls and nothing else.
const ONLY_THE_API_ON_REDIS: Settings = &[("AUTH_STORE", "database"), ("EMAIL_STORE", "database")];

async fn connections(server: &Server, how_many: usize) -> Vec<TcpStream> {
    let mut sockets = Vec::new();
    for _ in 0..how_many {
        sockets.push(server.connect().await);
    }
    sockets
}

/// Sends 1,500 requests from `OFFICE`, while the server is paused so that they arrive together. Once one has
/// been refused for lack of a place, 40 requests from other addresses must all succeed. Returns the statuses of the
/// 1,500.
async fn flood_ahead_of_others(server: &mut Server, request: impl Fn(usize) -> String) -> Vec<u16> {
    let (mut flood, mut others) = (connections(server, 1500).await, connections(server, 40).await);
    // Connections are accepted in order, so after this answer the server has them all.
    server.stranger().get("/healthz").await;
    server.signal(Signal::STOP);
    for (n, socket) in flood.iter_mut().enumerate() {
        socket.write_all(request(n).as_bytes()).await.unwrap();
    }
    server.signal(Signal::CONT);
    let mut answers: JoinSet<_> = flood.into_iter().map(read_status).collect();
    let mut statuses = Vec::new();
    while statuses.last() != Some(&503) {
        statuses.extend(answers.join_next().await.expect("none was refused").unwrap());
    }

    for (socket, path) in others.iter_mut().zip(["/login", "/api/v1/policies"].repeat(20)) {
        let request = raw_request(&format!("GET {path}"), &fresh_ip(), "");
        socket.write_all(request.as_bytes()).await.unwrap();
    }
    assert_eq!(join_all(others.into_iter().map(read_status)).await, [Some(200); 40]);
    statuses.extend(answers.join_all().await.into_iter().flatten());
    statuses
}

#[tokio::test]
async fn others_are_served_while_an_address_that_is_over_its_limit_posts_forms() {
    let (world, mut server) = World::with_server(&[]).await;
    for _ in 0..10 {
        server.client(OFFICE).ask_for("/reset", NOBODY).await.assert(200, "");
    }
    let statuses = flood_ahead_of_others(&mut server, |n| {
        let form = format!("email={NOBODY}&once={n}");
        let headers = format!(
            "cookie: catraca_forms={}\r\ncontent-length: {}\r\n\
             content-type: application/x-www-form-urlencoded\r\n",
            "c".repeat(40),
            form.len()
        );
        raw_request("POST /reset", OFFICE, &headers) + &form
    })
    .await;
    assert!(count(&statuses, 429) > 0 && count(&statuses, 429) + count(&statuses, 503) == 1500);
    assert_eq!(world.db.count("idempotency_keys").await, 0);
}

#[tokio::test]
async fn others_are_served_while_an_address_asks_for_pages_with_a_made_up_session() {
    let (world, mut server) = World::with_server(&[("DATABASE_CONNECTIONS", "5")]).await;
    // This sign-in holds the pool's only connection for a few seconds, so the flood's lookups pile up.
    let (_locked, ana) = (world.db.lock_the_users().await, server.stranger());
    let _sign_in = tokio::spawn(async move { ana.sign_in(ANA).await });
    until("the password is checked", async || server.hashes().await == 1).await;

    let session = format!("cookie: catraca_session={}\r\n", "c".repeat(40));
    let statuses =
        flood_ahead_of_others(&mut server, |_| raw_request("GET /account", OFFICE, &session)).await;
    assert_eq!(count(&statuses, 303) + count(&statuses, 503), 1500);
}

#[tokio::test]
async fn an_office_of_thirty_signs_in_while_one_address_holds_all_the_places_that_it_can() {
    let (mut world, server) = World::with_server(ONLY_THE_API_ON_REDIS).await;
    assert_eq!(server.stranger().call_api().await.status, 200);
    world.redis.freeze().unwrap();
    let mut flood = JoinSet::new();
    for mut socket in connections(&server, 1100).await {
        socket.write_all(raw_request("GET /api/v1/policies", HOME, "").as_bytes()).await.unwrap();
        flood.spawn(read_status(socket));
    }
    for _ in 0..1100 - 512 {
        assert_eq!(flood.join_next().await.unwrap().unwrap(), Some(503));
    }

    assert_eq!(server.client(HOME).get("/login").await.status, 503);
    let office = join_all((0..30).map(async |_| server.client(OFFICE).sign_in(ANA).await));
    assert_eq!(office.await, [303; 30]);

    world.redis.thaw().unwrap();
    let statuses: Vec<_> = flood.join_all().await.into_iter().flatten().collect();
    assert_eq!((count(&statuses, 200), count(&statuses, 429)), (100, 412));
    assert_eq!(server.client(HOME).get("/login").await.status, 200);
}

#[tokio::test]
async fn past_2048_connections_the_peer_with_most_loses_those_that_have_been_idle_longest() {
    let (mut world, server) = World::with_server(ONLY_THE_API_ON_REDIS).await;
    world.redis.freeze().unwrap();
    let (mut busy, mut other_peer) =
        (server.connect().await, server.connect_from_another_peer().await);
    busy.write_all(raw_request("GET /api/v1/policies", HOME, "").as_bytes()).await.unwrap();
    let mut flood = connections(&server, 2100).await;
    for socket in &mut flood {
        // The server may have closed it already.
        let _ = socket.write_all(b"GET /healthz HTTP/1.1\r\nhost: local").await;
    }
    let visitor = server.stranger();
    assert_eq!(visitor.get("/login").await.status, 200);

    let closed = 2 + 2100 + 1 - 2048;
    for (n, mut socket) in flood.into_iter().enumerate() {
        let _ = socket.write_all(b"host\r\n\r\n").await;
        assert_eq!(read_status(socket).await, (n >= closed).then_some(200), "connection {n}");
    }
    world.redis.thaw().unwrap();
    other_peer.write_all(raw_request("GET /healthz", HOME, "").as_bytes()).await.unwrap();
    assert_eq!((read_status(busy).await, read_status(other_peer).await), (Some(200), Some(200)));
}

#[tokio::test]
async fn headers_may_have_32_kib() {
    let (_world, server) = World::with_server(&[]).await;
    let request =
        |bytes| raw_request("GET /login", HOME, &format!("cookie: a={}\r\n", "a".repeat(bytes)));
    let (mut fits, mut too_long) = (server.connect().await, server.connect().await);
    fits.write_all(request(32_000).as_bytes()).await.unwrap();
    too_long.write_all(&request(40_000).as_bytes()[..32 * 1024]).await.unwrap();
    assert_eq!((read_status(fits).await, read_status(too_long).await), (Some(200), Some(431)));
}
