-- Applies one call to a guard. mod.rs and rules/locks.rs explain the rule.
-- redis/prelude.lua runs first, and defines the names that are not defined here.

local max, remove = math.max, table.remove
local ladder, remember_locks_for, lapses = rules.ladder, rules.remember_locks_for, now + rules.hold_for

local function decide(key, op, hold_id, limit, window, _, _, _, _, begins, ends)
  local value = call('GET', key)
  if op == 'show' or now < begins or now >= ends then return value end
  local record = value and cjson.decode(value) or {}
  local tallies, holds = record.tallies or {}, record.holds or {}
  local keep_locks_for = max(remember_locks_for, window)
  local lasts_until = tallies[1] and tallies[1].began + window
  local changed = false

  -- Read the locks. `expires` will be when nothing of the record matters any more.
  local is_locked, step, failures_count_from = false, 0, begins
  local expires = record.unlock and record.unlock.expires or 0
  for _, lock in ipairs(record.locks or NONE) do
    is_locked = is_locked or lock.ends > now
    expires = max(expires, lock.ends)
    if lock.step > 0 then
      if lock.ends > now - remember_locks_for then step = max(step, lock.step) end
      failures_count_from = max(failures_count_from, lock.ends)
      expires = max(expires, lock.ends + keep_locks_for)
    end
  end

  -- Bring the failures up to date. `failures` stays nil if no window of them is running.
  local failures
  for index = #tallies, 1, -1 do
    local tally = tallies[index]
    if tally.began > now + 1 then tally.began, changed = now, true end
    if tally.began + window <= now then
      remove(tallies, index)
    elseif tally.began >= failures_count_from and tally.count >= (failures or 0) then
      failures = tally.count
    end
  end

  -- Drop the holds that have lapsed, and the one that this call settles. A peek has no hold's id.
  for index = #holds, 1, -1 do
    local hold = holds[index]
    if hold.lapses > lapses then hold.lapses, changed = lapses, true end
    if hold.lapses <= now or (hold.id == hold_id and op ~= 'peek') then
      remove(holds, index)
      changed = true
    end
  end

  if op == 'reserve' and not is_locked and (#holds == 0 or #holds < limit - (failures or 0)) then
    holds[#holds + 1] = { id = hold_id, lapses = lapses }
  elseif op == 'fail' and not is_locked and (failures or 0) + 1 < limit then
    if not failures then tallies[#tallies + 1] = { began = now, count = 0 } end
    for index = 1, #tallies do
      local tally = tallies[index]
      if tally.began >= failures_count_from then tally.count = tally.count + 1 end
    end
  elseif op == 'fail' and not is_locked then
    local began = max(now, record.unlock and record.unlock.at + 1 or 0)
    local lock_ends = now + ladder[math.min(step + 1, #ladder)]
    record.locks, tallies = { { began = began, ends = lock_ends, step = step + 1 } }, {}
    expires = max(expires, lock_ends + keep_locks_for)
  elseif not changed then
    return value
  end

  for index = 1, #tallies do expires = max(expires, tallies[index].began + window) end
  for index = 1, #holds do expires = max(expires, holds[index].lapses) end
  -- cjson would write an empty list as an object.
  record.tallies, record.holds = tallies[1] and tallies, holds[1] and holds
  -- Setting an expiry costs Redis time, so it is not set again for a window that was running already.
  if expires > now then store(key, cjson.encode(record), expires ~= lasts_until and expires) else call('DEL', key) end
  return value
end

return each_call(decide)
