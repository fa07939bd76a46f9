-- The arguments of decide.lua and its parts. They are a `Call` of rules/call.rs, packed by arguments.rs.

-- These are the same for several keys in a row.
local op                -- 'peek', 'spend', 'add', 'refund', 'reserve', 'renew', 'release' or 'fail'
local points            -- how many to spend, add or refund
local added_at          -- for 'add': when the points were spent, in microseconds
local kind              -- of the rate: 'window', 'period', 'smooth' or 'in flight'
local limit, window, burst, period_begins, period_ends  -- the numbers of the rate, as `Rate` and `Period` have them
local spent_points, spent_at, spent_began, spent_level  -- for 'add' and 'refund': the fields of the `Receipt`
local spent_in_store    -- 1 if the receipt is from Redis, and 0 if it is from a process's memory

-- These follow for each of those keys, unless the op is 'peek' or 'spend'. Each is -1 if there is none.
local hold_id           -- the hold to make, renew or end
local call_id           -- the idempotency key, which is left packed so that it can be searched for
local first_sent        -- for a call that is sent again: when it was first sent, in microseconds

local NO_CALL_ID = pack('<d', -1)
local argument, next_ids

local function read_call(packed)
  local keys
  keys, op, points, added_at, kind, limit, window, burst, period_begins, period_ends,
    spent_points, spent_at, spent_began, spent_level, spent_in_store, next_ids =
    unpack('<I4sddsdddddddddd', packed)
  argument, hold_id, call_id = packed, -1, NO_CALL_ID
  return keys
end

local function read_ids()
  hold_id, call_id, first_sent, next_ids = unpack('<dc8d', argument, next_ids)
end

-- The time of the call, in microseconds and in milliseconds.
local micros, now
-- Whether the loaded record must be saved.
local changed
