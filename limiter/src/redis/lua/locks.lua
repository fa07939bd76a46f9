-- Locks and guards. rules/locks.rs and rules/lockout.rs explain the rule, and call.lua names the arguments.

local LOCK, LOCK_SIZE, UNLOCK = '<ddd', 24, -1
local keep_locks_for = max(remember_locks_for, policy_window)

-- A section of locks, and what it comes to. `unlock_row` is empty if it has no unlock.
local locks_last_read, is_locked, counts_from, ladder_step, unlock_row, unlocked_at

-- Reads the loaded record's locks. Also sets the time of the call, which must be after the last unlock.
local function read_locks()
  locks_last_read, micros, now = locks, redis_micros, redis_millis
  is_locked, counts_from, ladder_step, unlock_row, unlocked_at = false, 0, 0, '', 0
  -- The unlock comes first, so the locks are read at the moved time.
  for position = 1, #locks, LOCK_SIZE do
    local began, ends, step = unpack(LOCK, locks, position)
    if step ~= UNLOCK then
      is_locked = is_locked or ends > now
      if step > 0 and ends + keep_locks_for > redis_millis then
        counts_from = max(counts_from, ends)
        if ends > now - remember_locks_for then ladder_step = max(ladder_step, step) end
      end
    elseif ends > redis_millis then
      counts_from, unlock_row, unlocked_at = began + 1, pack(LOCK, began, ends, step), began
      if began >= now and began < now + 1000 then now, micros = began + 1, (began + 1) * 1000 end
    end
  end
end

local function start_a_lock()
  local ends = now + unpack('<d', ladder, min(8 * ladder_step + 1, #ladder - 7))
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
