use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::support::*;

const PAUSE: Duration = Duration::from_millis(100);

/// Newcomers, each far below every limit, so that any 429 is a false one.
pub struct Traffic {
    stop: CancellationToken,
    workers: JoinSet<()>,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    sign_ups: usize,
    slowest: Duration,
}

impl Traffic {
    pub fn start(servers: &[Server], with_passwords: bool) -> Self {
        let mut traffic =
            Self { stop: CancellationToken::new(), workers: JoinSet::new(), tally: Arc::default() };
        for server in servers {
            let (client, stop, tally) =
                (server.stranger(), traffic.stop.clone(), Arc::clone(&traffic.tally));
            // Apart from the browser, whose session would make all its calls one user's.
            let script = server.stranger();
            traffic.workers.spawn(async move {
                while !stop.is_cancelled() {
                    expect(200, script.moved_to(&fresh_ip()).call_api(), &tally).await;
                    visit(&client.moved_to(&fresh_ip()), with_passwords, &tally).await;
                    sleep(PAUSE).await;
                }
            });
        }
        traffic
    }

    /// Fails if any answer was wrong or any mail is missing. Returns the slowest request's time.
    pub async fn finish(self, world: &World) -> Duration {
        self.stop.cancel();
        self.workers.join_all().await;
        world.outbox_settles().await;
        let sent = world.db.count("outbox WHERE kind = 'signup' AND state = 'sent'").await;
        let tally = self.tally.lock();
        assert!(tally.sign_ups > 0);
        assert_eq!(sent, tally.sign_ups as i64);
        tally.slowest
    }
}

async fn visit(client: &Client, with_passwords: bool, tally: &Mutex<Tally>) {
    let email = format!("{}@example.com", fastrand::u64(..));
    expect(200, client.ask_for("/signup", &email), tally).await;
    tally.lock().sign_ups += 1;
    if with_passwords {
        let (email, password, status) =
            if fastrand::bool() { (&*email, "a guess", 401) } else { (BRUNO, PASSWORD, 303) };
        expect(status, client.try_password(email, password), tally).await;
    }
}

async fn expect(status: u16, request: impl Future<Output = Reply>, tally: &Mutex<Tally>) {
    let start = Instant::now();
    request.await.assert(status, "");
    let mut tally = tally.lock();
    tally.slowest = tally.slowest.max(start.elapsed());
}
