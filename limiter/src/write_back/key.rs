//! Reads a key, merges it with this process's copy, and writes it if it has not changed meanwhile.
//! Done this way, the merge law is needed only in Rust, and not in Lua as well.

use crate::{StoreError, redis::Swap, rules::LockChange, store::Store};

/// A key can be so busy that it changes between every read and the write that follows. After this
/// many tries the write is forced, which loses what was spent on that key in one round trip.
const CAREFUL_TRIES: usize = 3;

/// Merges this process's copy of a key into Redis, with any `change` on top.
///
/// Call it on the limiter's own thread. On a busier one, a reply could be stale by the time it is read.
pub(crate) async fn write_back(
    Store { memory, remote }: &Store,
    id: &str,
    change: Option<&LockChange>,
) -> Result<(), StoreError> {
    let Some(remote) = remote else { return Ok(()) };
    let mut reply = remote.swaps.call(id, Swap::Read).await?;
    let mut plan = memory.plan_repair(id, &reply, change)?;
    for _ in 0..CAREFUL_TRIES {
        let Some(new) = plan.write.take() else { break };
        let expected = reply.stored;
        reply =
            remote.swaps.call(id, Swap::IfUnchanged { expected: expected.clone(), new }).await?;
        if reply.stored != expected {
            plan = memory.plan_repair(id, &reply, change)?;
        }
    }
    if let Some(new) = plan.write.take().filter(|_| plan.adds_something) {
        let replaced = remote.swaps.call(id, Swap::Force { new }).await?;
        // The replaced value may have had a new lock. Memory takes it in, for the next repair to restore.
        let _ = memory.plan_repair(id, &replaced, None);
        memory.backlog().add_key(id);
    }
    memory.finish_repair(id, &plan, reply.now);
    Ok(())
}
