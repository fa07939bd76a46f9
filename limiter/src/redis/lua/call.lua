-- The arguments of decide.lua and its parts. They are a `Call` of rules/call.rs, packed by arguments.rs.

local op                -- 'peek', 'spend', 'add', 'refund', 'reserve', 'renew', 'release' or 'fail'
local points            -- how many to spend, add or refund
local added_at          -- for 'add': when the points were spent, in microseconds
local hold_id           -- the hold to make, renew or end, or -1
local kind              -- of the rate: 'window', 'period', 'smooth' or 'in flight'
local limit, window, burst, period_begins, period_ends  -- the numbers of the rate
local spent_points, spent_at, spent_began, spent_level  -- for 'add' and 'refund': the `Receipt`
local spent_in_store    -- 1 if the receipt is from Redis, and 0 if it is from a process's memory
local call_id           -- the idempotency key, or -1
local first_sent        -- when this call was first sent, in microseconds, or -1 if this is the first try

local function read_call(packed)
  local keys
  keys, op, points, added_at, hold_id, kind, limit, window, burst, period_begins, period_ends,
    spent_points, spent_at, spent_began, spent_level, spent_in_store, call_id, first_sent =
    unpack('<I4sdddsdddddddddddd', packed)
  return keys
end

-- The time of the call, in microseconds and in milliseconds.
local micros, now
-- Whether the loaded record must be saved.
local changed
