use chaos::{Link, Proxy};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn with_the_database_down_requests_get_a_clear_503_and_spend_no_try() {
    let (world, postgres) = (World::new().await, Database::postgres_address());
    let proxy = Proxy::start(postgres).await.unwrap();
    let url = world.db.url.replace(&postgres.to_string(), &proxy.address().to_string());
    let server = world.serve(&[("DATABASE_URL", &url)]).await;
    let (office, script) = (server.client(OFFICE), server.stranger().authorised(ANA).await);

    proxy.set(Link::Cut);
    let (page, token, me, ready) = tokio::join!(
        office.try_password(ANA, "a guess"),
        office.post_json("/api/v1/tokens", json!({ "email": ANA, "password": "a guess" })),
        script.get("/api/v1/me"),
        office.get("/readyz"),
    );
    for reply in [page, token, me] {
        assert!(reply.assert(503, "database is unavailable").retry_after() > 0);
    }
    ready.assert(503, "unavailable");
    assert_eq!(office.get("/healthz").await.status, 200);
    assert_eq!(office.call_api().await.status, 200, "an anonymous call needs no query");

    proxy.set(Link::Open);
    assert_eq!(office.guess(ANA, 9).await, [401; 9]);
    script.send_note("The worker is back too").await;
    world.mail("back too", 1).await;
}
