-- The twin of locks.rs, which gives the reasons. Its functions work on a record's `locks` and
-- `unlock`.

local ALLOWED, REFUSED, JUST_LOCKED, BUSY = 0, 1, 2, 3

local function filter(list, keep)
  local kept = {}
  for _, entry in ipairs(list or {}) do
    if keep(entry, kept) then kept[#kept + 1] = entry end
  end
  return kept
end

local function append(list, others)
  for _, entry in ipairs(others) do list[#list + 1] = entry end
end

local function highest(list, field, floor)
  for _, entry in ipairs(list) do floor = math.max(floor, entry[field]) end
  return floor
end

-- cjson would write an empty list as an object.
local function unless_empty(list) return list[1] and list end

-- Sorts by `fields`, highest first, and drops each entry that one before it `beats`.
local function keep_unbeaten(list, fields, beats)
  if #list < 2 then return list end
  table.sort(list, function(a, b)
    for _, field in ipairs(fields) do
      if a[field] ~= b[field] then return (a[field] or 0) > (b[field] or 0) end
    end
    return false
  end)
  return filter(list, function(entry, kept)
    return #filter(kept, function(newer) return beats(newer, entry) end) == 0
  end)
end

local function unlocked_at(record)
  return record.unlock and record.unlock.at or 0
end

local function lock_expires(lock)
  if lock.step == 0 then return lock.ends end
  return lock.ends + math.max(rules.remember_locks_for, rules.terms.window)
end

local function tidy_locks(record)
  if record.unlock and record.unlock.expires <= now then record.unlock = nil end
  local live = filter(record.locks, function(lock)
    if lock_expires(lock) <= now then return false end
    if lock.began > unlocked_at(record) then return true end
    -- Only here in Lua: plain.lua keeps an unlock only if it has lifted something.
    record.unlock.lifted = true
  end)
  record.locks = keep_unbeaten(live, { 'began', 'ends', 'step' }, function(a, b)
    return a.ends >= b.ends and a.step >= b.step
  end)
end

-- Both must be tidy, and `record` must be tidied again.
local function merge_locks(record, other)
  append(record.locks, other.locks)
  if other.unlock then
    local ours = record.unlock or other.unlock
    ours.at, ours.expires = math.max(ours.at, other.unlock.at), math.max(ours.expires, other.unlock.expires)
    record.unlock = ours
  end
end

local function is_locked(record)
  return highest(record.locks, 'ends', 0) > now
end

local function ladder_step(record)
  local since = now - rules.remember_locks_for
  return highest(filter(record.locks, function(lock) return lock.ends > since end), 'step', 0)
end

local function spares(record, began)
  return began > unlocked_at(record)
end

local function paid_until(record)
  return highest(filter(record.locks, function(lock) return lock.step > 0 end), 'ends', 0)
end

local function beginning(record)
  return math.max(now, unlocked_at(record) + 1)
end

local function start_lock(record, length, step)
  table.insert(record.locks, { began = beginning(record), ends = now + length, step = step })
end

local function locks_expire(record)
  local expires = record.unlock and record.unlock.expires or 0
  for _, lock in ipairs(record.locks) do expires = math.max(expires, lock_expires(lock)) end
  return expires
end

local function lift(record, began, expires)
  local at = highest(record.locks, 'began', math.max(now, began, unlocked_at(record)))
  local longest = rules.terms.window + (rules.ladder[#rules.ladder] or 0) + rules.remember_locks_for
  expires = math.max(locks_expire(record), expires, now + longest)
  record.unlock = record.unlock or {}
  record.unlock.at, record.unlock.expires = at, expires
end
