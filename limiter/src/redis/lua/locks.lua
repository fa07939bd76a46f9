-- Locks and guards. rules/locks.rs and rules/lockout.rs explain the rule, and call.lua names the arguments.

local LOCK, LOCK_SIZE, UNLOCK = '<ddd', 24, -1
local LADDER_STEP_SIZE = 8

-- A lock is kept after its end for two reasons. It sets the next step of the ladder. And until their window
-- has ended, a process may write back the failures that led to it, which must not count again.
local keep_locks_for = max(remember_locks_for, policy_window)

-- Only `read_locks` sets these. It also sets `now` and `micros`, which call.lua declares.
local locks_last_read          -- the section that it read
local is_locked                -- whether a lock or a block is running
local counts_from              -- points from before this time were cleared by a lock or an unlock
local ladder_step              -- how far up the ladder the key is
local unlock_row, unlocked_at  -- the last unlock, or '' and 0

-- Reads the loaded record's locks, and sets the time of the call. That is Redis's time, or the millisecond
-- after the last unlock if that is later, since the unlock would otherwise cancel the call.
local function read_locks()
  locks_last_read, micros, now = locks, redis_micros, redis_millis
  is_locked, counts_from, ladder_step, unlock_row, unlocked_at = false, 0, 0, '', 0
  -- An unlock is the first row, so `now` is final before any lock is compared with it.
  for position = 1, #locks, LOCK_SIZE do
    local began, ends, step = unpack(LOCK, locks, position)
    if step ~= UNLOCK then
      is_locked = is_locked or ends > now
      -- A block has step 0. It clears no count, and is not on the ladder.
      if step > 0 and ends + keep_locks_for > redis_millis then
        counts_from = max(counts_from, ends)
        if ends > now - remember_locks_for then ladder_step = max(ladder_step, step) end
      end
    elseif ends > redis_millis then
      counts_from, unlock_row, unlocked_at = began + 1, pack(LOCK, began, ends, step), began
      -- An unlock that is a second or more ahead comes from a wrong clock, so it does not move `now`.
      if began >= now and began < now + 1000 then now, micros = began + 1, (began + 1) * 1000 end
    end
  end
end

local function start_a_lock()
  local last_step = #ladder / LADDER_STEP_SIZE - 1
  local ends = now + unpack('<d', ladder, 1 + min(ladder_step, last_step) * LADDER_STEP_SIZE)
  locks = unlock_row .. pack(LOCK, max(now, unlocked_at + 1), ends, ladder_step + 1)
  windows, buckets, changed = '', '', true
  keep_until(ends + keep_locks_for)
end

local function apply_to_a_guard(action)
  local tries_left = limit - read_windows()
  if tries_left < 1 then tries_left = 1 end
  update_holds(action, tries_left)
  if action == 'fail' and tries_left == 1 then
    start_a_lock()
  elseif action == 'fail' then
    add_to_windows(1, now)
  elseif action == 'add' then
    add_to_windows(points, math.floor(min(added_at, micros) / 1000))
  end
end
