//! PostgreSQL's TLS, options, privileges and limit on connections.

use chaos::Proxy;
use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

use super::postgres::Postgres;
use crate::support::*;

fn url(host: &str, port: u16, options: &str) -> String {
    format!("postgres://catraca:hunter2@{host}:{port}/postgres?{options}")
}

/// What `serve` says as it refuses to start. `check` must fail too.
async fn refusal(world: &World, settings: Settings<'_>) -> String {
    let failed = world.check(settings).await;
    assert!(failed.contains("DATABASE_URL") && !failed.contains("hunter2"), "{failed}");
    let output = world.run(&["serve"], settings, "").await;
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(1) && !said.contains("hunter2"), "{said}");
    said
}

#[tokio::test]
async fn a_remote_server_that_declines_tls_is_sent_nothing_more() {
    let (world, listener) = (World::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let port = listener.local_addr().unwrap().port();
    let impostor = async {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_exact(&mut [0; 8]).await.unwrap();
            stream.write_all(b"N").await.unwrap();
            assert_eq!(stream.read(&mut [0; 64]).await.unwrap(), 0, "it was greeted in clear text");
        }
    };
    let authority = Certificate::new(REMOTE);
    let refusals = async {
        for url in [
            url(REMOTE, port, ""),
            url(REMOTE, port, &format!("sslrootcert={}", authority.path())),
            url("localhost", port, &format!("host={REMOTE}")),
        ] {
            let said = refusal(&world, &[("DATABASE_URL", &url), ("PGSSLMODE", "prefer")]).await;
            assert!(said.contains("sslmode=disable"), "{said}");
        }
    };
    tokio::select! {
        () = impostor => {}
        () = refusals => {}
    }
}

#[tokio::test]
async fn clear_text_to_a_remote_server_works_if_the_url_says_so_and_is_warned_of() {
    let world = World::new().await;
    let plain = world.db.url.replace("127.0.0.1", REMOTE) + "?sslmode=disable";
    let server = world.serve(&[("DATABASE_URL", &plain)]).await;
    assert_eq!(server.stranger().sign_in(ANA).await, 303);
    assert!(server.log().contains("turns verified TLS off"));
    assert!(!world.serve(&[]).await.log().contains("TLS"));
}

#[tokio::test]
async fn a_certificate_is_verified_as_psql_does_and_by_default() {
    let (world, unrelated) = (World::new().await, Certificate::new(REMOTE));
    let (authority, certificate) = Certificate::with_authority(REMOTE);
    let postgres = Postgres::with_tls(&certificate, None).await;
    let port = postgres.address().port();
    let (ours, theirs) = (authority.path(), unrelated.path());

    assert_eq!(world.check(&[("DATABASE_URL", &postgres.url_of_its_socket())]).await, "");

    // The system trusts the file in the third column.
    for (host, options, system, works) in [
        (REMOTE, String::new(), theirs, false),
        (REMOTE, String::new(), ours, true),
        (REMOTE, "sslmode=require".into(), theirs, true),
        (REMOTE, "sslrootcert=system".into(), ours, true),
        (REMOTE, "sslmode=require&sslrootcert=system".into(), theirs, false),
        (REMOTE, format!("sslrootcert={ours}"), theirs, true),
        (REMOTE, format!("sslmode=require&sslrootcert={theirs}"), theirs, false),
        (REMOTE, format!("sslmode=require&sslrootcert={theirs}"), ours, false),
        (REMOTE, format!("sslmode=verify-full&sslrootcert={theirs}"), ours, false),
        ("localhost", String::new(), theirs, true),
        ("localhost", format!("sslrootcert={ours}"), theirs, false),
        ("localhost", format!("sslmode=require&sslrootcert={ours}"), theirs, true),
        ("localhost", "sslmode=verify-ca".into(), ours, false),
    ] {
        let settings = [("DATABASE_URL", &*url(host, port, &options)), ("SSL_CERT_FILE", system)];
        let failed = world.check(&settings).await;
        assert_eq!(failed.is_empty(), works, "{host}?{options}: {failed}");
        assert!(
            works || failed.contains("certificate") && failed.contains("sslrootcert"),
            "{failed}"
        );
    }
}

#[tokio::test]
async fn a_server_with_a_certificate_from_openssl_is_used_and_found_again_after_a_silence() {
    let (world, certificate, client) =
        (World::new().await, Certificate::from_openssl(), Certificate::new("app"));
    let postgres = Postgres::with_tls(&certificate, Some(&client)).await;
    let proxy = Proxy::start(postgres.address()).await.unwrap();
    let trusting =
        url(REMOTE, proxy.address().port(), &format!("sslrootcert={}", certificate.path()));
    assert!(world.check(&[("DATABASE_URL", &trusting)]).await.contains("client certificate"));

    let with_key = format!("{trusting}&sslcert={}&sslkey={}", client.path(), client.key.display());
    let settings = [("DATABASE_URL", with_key.as_str())];
    assert!(world.run(&["user", "add", BRUNO], &settings, PASSWORD).await.status.success());
    let server = world.serve(&settings).await;
    let bruno = server.stranger().signed_in(BRUNO).await;

    proxy.silence_open_connections();
    until("the old connections are open", async || proxy.silent() > 0).await;
    until("they are all closed", async || bruno.is_signed_in().await && proxy.silent() == 0).await;
}

#[tokio::test]
async fn an_option_is_honoured_or_refused_by_name_and_its_value_is_never_shown() {
    let world = World::new().await;
    for (options, cause) in [
        ("channel_binding=require", "channel_binding"),
        ("sslpassword=hunter2", "sslpassword"),
        ("target_session_attrs=read-write", "target_session_attrs"),
        ("sslmode=hunter2", "`sslmode` must be"),
        ("sslmode=verify-full&sslmode=disable", "`sslmode` twice"),
        ("sslmode=prefer&sslrootcert=hunter2", "`sslrootcert`"),
        ("sslrootcert=/no/such/hunter2", "`sslrootcert`"),
        ("password=48&hunter2", "& as %26"),
        ("password=48#hunter2", "# as %23"),
    ] {
        let said =
            refusal(&world, &[("DATABASE_URL", &format!("{}?{options}", world.db.url))]).await;
        assert!(said.contains(cause), "{options}: {said}");
    }

    let name = format!("a name+{}", fastrand::u32(..));
    let named = format!("{}?application_name={}", world.db.url, name.replace('+', "%2B"));
    let _server = world.serve(&[("DATABASE_URL", &named)]).await;
    let connections = format!("pg_stat_activity WHERE application_name = '{name}'");
    assert!((1..=13).contains(&world.db.count(&connections).await));
}

#[tokio::test]
async fn a_malformed_line_of_the_password_file_is_not_logged() {
    let (world, file) = (World::new().await, tempfile::NamedTempFile::new().unwrap());
    // The first line lacks the user's name. The second has a needless backslash, and the harmless
    // warning about that shows that the first line has been read.
    std::fs::write(&file, "*:*:*:hunter2\n*:*:*:*:hunter\\2\n").unwrap();
    let server = world.serve(&[("PGPASSFILE", file.path().to_str().unwrap())]).await;
    server.logs("Superfluous escape in pgpass file").await;
    assert!(!server.log().contains("hunter2"), "{}", server.log());
}

/// A new role, and the URL with which it reaches an empty database that it does not own.
async fn new_role(attributes: &str) -> (String, Database, String) {
    let (role, db) = (format!("role_{}", fastrand::u64(..)), Database::create().await);
    db.execute(&format!("CREATE ROLE {role} LOGIN {attributes}")).await;
    let url = db.url.replace("catraca@", &format!("{role}@"));
    (role, db, url)
}

#[tokio::test]
async fn check_fails_as_serve_does_for_a_role_that_lacks_a_privilege() {
    let world = World::new().await;
    let (role, db, url) = new_role("").await;
    let settings = [("DATABASE_URL", url.as_str())];
    db.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC").await;
    assert!(refusal(&world, &settings).await.contains("Make the role the owner"));

    db.execute(&format!("GRANT CREATE ON SCHEMA public TO {role}")).await;
    assert_eq!(world.check(&settings).await, "");
    assert_eq!(db.count("pg_tables WHERE schemaname = 'public'").await, 0, "it rolled back");

    drop(world.serve(&settings).await);
    for table in ["outbox", "catraca_rate_locks"] {
        db.execute(&format!("REVOKE ALL ON {table} FROM {role}")).await;
        assert!(refusal(&world, &settings).await.contains(table));
        db.execute(&format!("GRANT ALL ON {table} TO {role}")).await;
    }
}

#[tokio::test]
async fn a_role_that_has_no_connection_left_is_named_with_the_setting_that_shares_them() {
    let world = World::new().await;
    // Two instances need ten. One more is for a connection that PostgreSQL is still closing.
    let (role, db, url) = new_role("CONNECTION LIMIT 11").await;
    db.execute(&format!("GRANT CREATE ON SCHEMA public TO {role}")).await;
    let settings =
        [("DATABASE_URL", url.as_str()), ("DATABASE_CONNECTIONS", "5"), ("REDIS_URL", "")];
    assert!(world.run(&["user", "add", ANA], &settings, PASSWORD).await.status.success());
    let servers = [world.serve(&settings).await, world.serve(&settings).await];

    let visits =
        (0..20).map(async |n| servers[n % 2].stranger().signed_in(ANA).await.is_signed_in().await);
    assert_eq!(join_all(visits).await, [true; 20]);
    let connections = format!("pg_stat_activity WHERE usename = '{role}'");
    until("each has its five", async || db.count(&connections).await == 10).await;

    db.execute(&format!("ALTER ROLE {role} CONNECTION LIMIT 10")).await;
    let said = refusal(&world, &settings).await;
    assert!(
        said.contains("too many connections") && said.contains("DATABASE_CONNECTIONS"),
        "{said}"
    );
    assert!(!said.contains("address"), "{said}");
}
