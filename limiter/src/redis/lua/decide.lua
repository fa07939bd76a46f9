-- Applies one call to each key, as `Record::apply` in rules/record.rs would. call.lua names the arguments.
--
-- It returns no verdict, but the value that it found, and Rust works the answer out from that. Redis has
-- one thread, so the script leaves to Rust all the work that it can.

local APPLIED, APPLIED_SIZE, MOST_APPLIED = '<c8d', 16, 16
local NEVER = -1
local find = string.find

-- Remembers the call, and returns true, unless it may have been applied before. See rules/idempotency.rs.
local function remember_the_call()
  if applied ~= '' and find(applied, call_id, 1, true) then return false end
  if #applied >= MOST_APPLIED * APPLIED_SIZE then
    -- A call that was first sent before all the remembered ones may have been applied, and then forgotten.
    local _, oldest_applied_at = unpack(APPLIED, applied)
    if first_sent >= 0 and first_sent <= oldest_applied_at then return false end
    applied = applied:sub(APPLIED_SIZE + 1)
  end
  applied, changed = applied .. pack(APPLIED, call_id, micros), true
  return true
end

-- Returns the op to run. A call that must not count becomes a peek, or only ends its hold.
local function admitted_op()
  local is_admitted = call_id == NO_CALL_ID or remember_the_call()
  if op == 'add' or op == 'refund' then
    is_admitted = is_admitted and spent_at >= counts_from * 1000
  elseif op == 'spend' or op == 'reserve' or op == 'fail' then
    is_admitted = is_admitted and not is_locked
  end
  if is_admitted then return op end
  return op == 'fail' and 'release' or 'peek'
end

local function decide(key)
  -- The one short cut. While a key has only had single points spent in the policy's own fixed window, its
  -- value is a bare count, which expires when that window ends.
  if op == 'spend' and points == 1 and kind == 'window' and window == policy_window then
    local ends = expiry(key)
    if ends <= redis_millis and ends ~= NEVER then
      call('SET', key, '1', 'PXAT', format('%d', redis_millis + window))
      return false
    end
    -- INCR fails if the value is a whole record, and the call then takes the general path.
    local count = ends ~= NEVER and ends <= redis_millis + window and try('INCR', key)
    if type(count) == 'number' then
      if count > limit then call('SET', key, count - 1, 'KEEPTTL') end
      return count - 1, ends
    end
  end

  if op ~= 'spend' and op ~= 'peek' then read_ids() end
  local value, ends = load(key)
  changed = false
  -- What `read_locks` found holds for any key with the same section, which is usually the empty one.
  if locks ~= locks_last_read then read_locks() end
  if kind == 'period' and (now < period_begins or now >= period_ends) then return value, ends end

  local action = admitted_op()
  if ladder ~= '' then
    apply_to_a_guard(action)
  elseif kind == 'in flight' then
    update_holds(action, limit)
  elseif kind == 'smooth' then
    apply_to_buckets(action)
  else
    apply_to_windows(action)
  end
  if changed then save(key) end
  return value, ends
end

return each_key(read_call, decide)
