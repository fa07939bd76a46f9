//! What a long backlog of mail costs PostgreSQL, whose plans depend on its statistics.

use crate::support::*;

const BACKLOG: u32 = 20_000;

#[tokio::test]
async fn a_delivery_reads_little_of_the_backlog_whether_or_not_the_statistics_know_of_it() {
    for after_the_backlog in ["ANALYZE outbox", "SELECT 1"] {
        let world = World::on(Database::on_postgres(Database::postgres_address()).await).await;
        let fill = async |rows, state| {
            let now = jiff::Timestamp::now().as_millisecond();
            let columns =
                "id, kind, recipient, mailbox, subject, body, state, created_at, queued_at, due_at";
            let values = format!(
                "'{state}' || n, 'signup', '{ANA}', '', '', '', '{state}', {now}, {now}, n"
            );
            world.db.fill(&format!("outbox ({columns})"), rows, &values).await;
        };
        fill(2000, "sent").await;
        world.db.execute("ALTER TABLE outbox SET (autovacuum_enabled = off); ANALYZE outbox").await;
        fill(BACKLOG, "queued").await;
        world.db.execute(after_the_backlog).await;

        let mut server = world.serve(&[]).await;
        world.mail("Create your", 200).await;
        server.stop().await;

        // A connection reports its figures at the latest when it closes.
        let others =
            "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
        until("its connections have closed", async || world.db.count(others).await == 0).await;
        let rows_read = "seq_tup_read + (SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'outbox')";
        // The bound leaves room for the alerts and the clean-up, which do read the whole backlog.
        let (mails, most) = (world.mails("").len(), BACKLOG / 4);
        let in_bounds = format!(
            "pg_stat_user_tables WHERE relname = 'outbox' AND ({rows_read}) / {mails} BETWEEN 1 AND {most}"
        );
        assert_eq!(world.db.count(&in_bounds).await, 1, "after {after_the_backlog}");
    }
}
