//! Finds the user that an API token belongs to. Lookups that are waiting at the same time are
//! batched into one query. A single lookup is sent at once, without waiting for a batch to fill.
//!
//! Nothing is cached, and a lookup never uses the result of a query that started before it. So a
//! revoked token is refused at once, on every instance.

use std::{collections::HashMap, io, sync::Arc};

use futures_util::{StreamExt, stream};
use sqlx::AssertSqlSafe;
use tokio::sync::{mpsc, oneshot};

use super::{Actor, Secret, User};
use crate::db::{Db, LONGEST_WAIT, within};

const MOST_WAITING: usize = 1024;
const MOST_IN_A_QUERY: usize = 128;

/// This is low so that, under load, lookups queue up and form larger batches. It is more than one
/// so that a single query that hangs does not block all lookups.
const MOST_QUERIES_AT_ONCE: usize = 2;

pub struct TokenOwners(mpsc::Sender<Lookup>);

struct Lookup {
    secret_hash: String,
    reply: oneshot::Sender<sqlx::Result<Option<User>>>,
}

#[derive(sqlx::FromRow)]
struct Row {
    secret_hash: String,
    #[sqlx(flatten)]
    user: User,
}

impl TokenOwners {
    pub fn start(db: Db) -> Self {
        let (lookups, mut waiting) = mpsc::channel(MOST_WAITING);
        tokio::spawn(async move {
            stream::poll_fn(|context| waiting.poll_recv(context))
                .ready_chunks(MOST_IN_A_QUERY)
                .for_each_concurrent(MOST_QUERIES_AT_ONCE, |lookups| answer(&db, lookups))
                .await;
        });
        Self(lookups)
    }

    pub async fn find(&self, token: &Secret) -> sqlx::Result<Option<Actor>> {
        let (reply, answer) = oneshot::channel();
        let user = within(LONGEST_WAIT, async {
            // A failed send can be ignored: it drops `reply`, so waiting for `answer` fails too.
            let _ = self.0.send(Lookup { secret_hash: token.hash(), reply }).await;
            answer.await.unwrap_or(Err(sqlx::Error::WorkerCrashed))
        });
        Ok(user.await?.map(|user| Actor::new(user, token)))
    }
}

async fn answer(db: &Db, mut lookups: Vec<Lookup>) {
    lookups.retain(|lookup| !lookup.reply.is_closed());
    if lookups.is_empty() {
        return;
    }
    let owners = owners(db, &lookups).await.map_err(Arc::new);
    for Lookup { secret_hash, reply } in lookups {
        let _ = reply.send(match &owners {
            Ok(owners) => Ok(owners.get(&secret_hash).cloned()),
            Err(error) => Err(io::Error::other(Arc::clone(error)).into()),
        });
    }
}

async fn owners(db: &Db, lookups: &[Lookup]) -> sqlx::Result<HashMap<String, User>> {
    // The database prepares a separate statement for each length of the `IN` list. To keep those
    // few, the list is padded to a power of two by repeating hashes.
    let length = lookups.len().next_power_of_two();
    let places: Vec<_> = (1..=length).map(|n| format!("${n}")).collect();
    let mut query = sqlx::query_as(AssertSqlSafe(format!(
        "SELECT t.secret_hash, u.id, u.email FROM api_tokens t JOIN users u ON u.id = t.user_id
         WHERE t.secret_hash IN ({})",
        places.join(", ")
    )));
    for lookup in lookups.iter().cycle().take(length) {
        query = query.bind(&lookup.secret_hash);
    }
    let rows: Vec<Row> = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(|row| (row.secret_hash, row.user)).collect())
}
