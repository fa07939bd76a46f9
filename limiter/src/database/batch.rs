//! Runs a batch of requests on their rows:
//!
//! 1. Read the rows, and the database's time.
//! 2. Apply each key's requests to its record, in order.
//! 3. Write the records that changed, in one statement. A row is written only if its version is still the
//!    one that was read.
//!
//! Such a *round* usually holds no lock between two statements, so a process that dies holds up nobody.
//!
//! If another process has written a key in between, that key gets a second round, in a transaction that
//! locks its row from step 1. Without the lock, a process that is far from the database could lose every time.

use std::{
    collections::{BTreeMap, HashSet},
    marker::PhantomData,
    sync::Arc,
};

use compact_str::CompactString;

use super::{
    connection::{Connection, Row},
    errors::{self, to_store_error},
    link::Link,
    records::StoredPolicy,
    schema::Tables,
};
use crate::{
    Source, StoreError, StoreErrorKind,
    clock::Clock,
    rules::{Millis, Moment, Record, Rules},
    store::{Batches, Failure, Reply},
};

/// Something to do to one record.
pub(super) trait Job: Send + Sync + 'static {
    type Output: Send + 'static;

    /// Returns whether the record must be saved.
    fn apply(&self, record: &mut Record, rules: &Rules, now: Moment) -> bool;

    fn replaces_a_bad_record(&self) -> bool {
        false
    }

    /// Is called once what the job did is committed.
    fn output(&self, policy: &StoredPolicy, id: &str, reply: Reply) -> Self::Output;
}

pub(super) struct Request<J> {
    pub policy: Arc<StoredPolicy>,
    pub id: CompactString,
    /// The key of its row.
    pub key: Vec<u8>,
    pub job: J,
}

pub(super) struct Batcher<J> {
    link: Arc<Link>,
    tables: Arc<Tables>,
    clock: Arc<Clock>,
    jobs: PhantomData<J>,
}

/// A batch, as far as it has got.
struct Progress<'a, J: Job> {
    requests: &'a [&'a Request<J>],
    /// The keys that are not finished, each with the indices of its requests.
    open: BTreeMap<&'a [u8], Vec<usize>>,
    /// The results of the finished requests, each with its index.
    results: Vec<(usize, Result<J::Output, Failure>)>,
    /// Whether changes to the open keys have been sent, and may have been committed.
    may_have_run: bool,
}

/// What the requests on one key found, in their order.
type Replies = Vec<Result<Reply, StoreError>>;

impl<J: Job> Batches for Batcher<J> {
    type Request = Request<J>;
    type Reply = J::Output;

    /// The more calls share a commit, the less each one costs.
    const MOST_IN_A_BATCH: usize = 512;
    /// Two batches of one process would conflict on a key that is in both.
    const MOST_BATCHES_IN_FLIGHT: usize = 1;

    async fn run(&self, requests: &[&Request<J>]) -> Vec<Result<J::Output, Failure>> {
        let mut batch = Progress::new(requests);
        let mut result = self.try_to_finish(&mut batch).await;
        // The database or a pooler may have closed the connection while it was idle.
        let was_closed = |error: &StoreError| error.kind() == StoreErrorKind::ConnectionLost;
        if result.as_ref().is_err_and(was_closed) && !batch.may_have_run {
            result = self.try_to_finish(&mut batch).await;
        }

        let Progress { open, mut results, may_have_run, .. } = batch;
        if let Err(error) = result {
            let failure = Failure { error, may_have_run };
            results.extend(open.into_values().flatten().map(|index| (index, Err(failure.clone()))));
        }
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

impl<J: Job> Batcher<J> {
    pub fn new(link: &Arc<Link>, tables: &Arc<Tables>, clock: &Arc<Clock>) -> Self {
        let (link, tables, clock) = (Arc::clone(link), Arc::clone(tables), Arc::clone(clock));
        Self { link, tables, clock, jobs: PhantomData }
    }

    async fn try_to_finish(&self, batch: &mut Progress<'_, J>) -> Result<(), StoreError> {
        let rounds = async |connection: &mut Connection| {
            let mut with_locks = false;
            while !batch.open.is_empty() {
                self.round(connection, batch, with_locks).await?;
                with_locks = !with_locks;
            }
            Ok(())
        };
        self.link.call(rounds).await
    }

    /// Takes the three steps once, and finishes each key that no other process has written meanwhile.
    async fn round(
        &self,
        connection: &mut Connection,
        batch: &mut Progress<'_, J>,
        with_locks: bool,
    ) -> Result<(), StoreError> {
        let table = &self.tables.records;
        if with_locks {
            connection.begin(self.link.timeout).await.map_err(to_store_error)?;
        }
        let keys: Vec<_> = batch.open.keys().copied().collect();
        let read = connection.read_rows(table, &keys, with_locks).await;
        let (mut found, now) = read.map_err(to_store_error)?;
        self.clock.set(now);

        found.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let mut found = found.into_iter().peekable();
        let (mut new_rows, mut unsaved) = (Vec::new(), Vec::new());
        for key in keys {
            let requests = batch.open[key].iter().map(|index| batch.requests[*index]).collect();
            let row = found.next_if(|row| row.key == key);
            if with_locks && row.is_none() {
                // Inserting it while later keys are locked could deadlock, so it waits for the next round.
                continue;
            }
            match apply(requests, row, now) {
                (replies, None) => batch.finish(key, replies),
                (replies, Some(row)) => {
                    new_rows.push(row);
                    unsaved.push((key, replies));
                }
            }
        }

        // This stays set if the timeout drops this future during the write.
        batch.may_have_run = true;
        let written = save(connection, table, &new_rows, with_locks).await;
        batch.may_have_run = written.as_ref().is_err_and(|failure| failure.may_have_run);
        let written = written?;
        for (key, replies) in unsaved.into_iter().filter(|(key, _)| written.contains(*key)) {
            batch.finish(key, replies);
        }
        Ok(())
    }
}

/// Writes the rows, and ends the transaction if there is one. Returns the keys that were written.
async fn save(
    connection: &mut Connection,
    table: &str,
    rows: &[Row],
    in_a_transaction: bool,
) -> Result<HashSet<Vec<u8>>, Failure> {
    let mut written = HashSet::new();
    if !rows.is_empty() {
        match connection.write_rows(table, rows).await {
            Ok(keys) => written.extend(keys),
            Err(error) if errors::is_a_conflict(&error) => {}
            Err(error) => return Err(errors::classify(error)),
        }
    }
    if in_a_transaction {
        connection.execute("COMMIT").await.map_err(errors::classify)?;
    }
    Ok(written)
}

/// Applies the requests on one key to its row. Returns their replies, and the new row if there is a change.
fn apply<J: Job>(
    requests: Vec<&Request<J>>,
    row: Option<Row>,
    now: Moment,
) -> (Replies, Option<Row>) {
    let Request { policy, key, .. } = requests[0];
    let version = row.as_ref().map_or_else(|| fastrand::i64(..i64::MAX / 2), |row| row.version + 1);
    let live_row = row.filter(|row| row.expires_at > now.millis() as i64);
    let mut record = match &live_row {
        Some(row) => Record::decode(&row.record).ok_or_else(StoreError::foreign_value),
        None if policy.rows.is_full() => Err(StoreError::DatabaseFull),
        None => Ok(Record::default()),
    };

    let (mut replies, mut has_changed) = (Vec::with_capacity(requests.len()), false);
    for Request { policy, job, .. } in requests {
        if job.replaces_a_bad_record() && matches!(record, Err(StoreError::BadKey(_))) {
            record = Ok(Record::default());
        }
        replies.push(record.clone().map(|found| Reply { found, now, source: Source::Database }));
        if let Ok(record) = &mut record {
            has_changed |= job.apply(record, &policy.rules, now);
        }
    }

    let new_row = record.ok().filter(|_| has_changed).map(|record| {
        if live_row.is_none() {
            policy.rows.add_one();
        }
        let expires = record.expires(&policy.rules);
        // As in Redis, a row's life is never shortened. A record that has no count left can still have the
        // idempotency keys that stop a repeated call.
        let expires = live_row.map_or(expires, |row| expires.max(row.expires_at as Millis));
        Row {
            key: key.clone(),
            version,
            record: record.encode(expires),
            expires_at: expires as i64,
        }
    });
    (replies, new_row)
}

impl<'a, J: Job> Progress<'a, J> {
    fn new(requests: &'a [&'a Request<J>]) -> Self {
        let mut open = BTreeMap::<_, Vec<_>>::new();
        for (index, request) in requests.iter().enumerate() {
            open.entry(&request.key[..]).or_default().push(index);
        }
        Self { requests, open, results: Vec::with_capacity(requests.len()), may_have_run: false }
    }

    fn finish(&mut self, key: &[u8], replies: Replies) {
        for (index, reply) in self.open.remove(key).into_iter().flatten().zip(replies) {
            let Request { policy, id, job, .. } = self.requests[index];
            let result = reply.map(|reply| job.output(policy, id, reply));
            self.results.push((index, result.map_err(Failure::from)));
        }
    }
}
