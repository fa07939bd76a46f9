//! Finds whose API token this is. Lookups that are waiting share a query, and a lone one goes at once.
//!
//! Nothing is cached, and a lookup joins no query that has begun. So a revoked token fails at once,
//! on every instance.

use std::{collections::HashMap, io, sync::Arc};

use futures_util::{StreamExt, stream};
use sqlx::AssertSqlSafe;
use tokio::sync::{mpsc, oneshot};

use super::{Actor, Secret, User};
use crate::db::{Db, LONGEST_WAIT, within};

const MOST_WAITING: usize = 1024;
const MOST_IN_A_QUERY: usize = 128;

/// Few, since the longer lookups wait the more of them share. Two, so that one can hang.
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
            // If the lookup is dropped unanswered, `answer` says so.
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
    // Each length is a statement for the database to prepare, so the list is padded to one of a few.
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
