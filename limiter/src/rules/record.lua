-- The twin of record.rs. The algorithm before it has defined `count`.

local NO_REVISION = { number = 0, reconciled = 0, expires = 0 }

local function revision(record)
  return record.revision or NO_REVISION
end

local function revise(record, expires)
  local old = revision(record)
  record.revision = {
    number = math.max(now, old.number + 1),
    reconciled = old.reconciled,
    expires = math.max(old.expires, expires),
  }
  return record.revision
end

local function tidy(record)
  tidy_locks(record)
  count.tidy(record)
  if revision(record).expires <= now then record.revision = nil end
end

-- Takes in the caller's copy, so that a Redis that lost its data frees nobody. A copy of a later
-- revision than ours shows such a loss, and is reconciled like one that has diverged.
local function take_in(record, known, diverged)
  tidy_locks(known)
  merge_locks(record, known)
  tidy(record)
  known.locks, known.unlock = record.locks, record.unlock
  tidy(known)
  local ours, theirs = revision(record), revision(known)
  local expires = math.max(count.expires(record), count.expires(known), theirs.expires)
  if diverged or theirs.number >= ours.number then count.merge(record, known) end
  if diverged or theirs.number > ours.number then
    ours = revise(record, expires)
    ours.number = math.max(ours.number, theirs.number + 1)
    ours.reconciled = ours.number
  end
  tidy(record)
end

local function decide(record, op, arg, terms)
  local expires = count.expires(record)
  if op == 'unlock' then
    lift(record, count.began(record), expires)
  elseif op == 'block' then
    start_lock(record, arg, 0)
  elseif op == 'spend' and is_locked(record) then
    return REFUSED
  elseif op == 'look' or op == 'show' or (op == 'refund' and arg.revision < revision(record).reconciled) then
    return ALLOWED
  else
    if op == 'refund' or (op == 'spend' and count.adopt(record, terms)) then revise(record, expires) end
    return count.step(record, op, arg, terms)
  end
  return ALLOWED
end

-- No command means the most common one: to spend one point at the policy's rate.
local function read_command(command)
  return command and cjson.decode(command) or { op = 'spend', arg = 1 }
end

-- Returns the key's value, and the record that `decode` makes of it. A value that is no record is
-- an error, except to an unlock, which replaces it.
local function fetch(key, command, decode)
  local stored = redis.pcall('GET', key)
  local ok, record = false, stored
  if type(stored) ~= 'table' then ok, record = pcall(decode, stored or '{}') end
  if not ok and command.op ~= 'unlock' then error(record, 0) end
  return stored, ok and record or {}
end

-- Changes the record. Returns the verdict, the record as JSON, and when it expires.
local function apply(record, command)
  tidy(record)
  if command.known then take_in(record, command.known, command.diverged) end
  local verdict = decide(record, command.op, command.arg, command.terms or rules.terms)
  tidy(record)
  local shared = { locks = unless_empty(record.locks), unlock = record.unlock, revision = record.revision }
  local expires = math.max(locks_expire(record), count.expires(record), revision(record).expires)
  return verdict, count.encode(record, shared), expires
end

local function store(key, stored, value, expires)
  if expires > now then
    redis.call('SET', key, value, 'PXAT', expires)
  elseif stored then
    redis.call('DEL', key)
  end
end
