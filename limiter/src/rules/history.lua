-- The twin of history.rs, which gives the reasons.

local function filter(list, keep)
  local kept = {}
  for _, entry in ipairs(list) do
    if keep(entry, kept) then kept[#kept + 1] = entry end
  end
  return kept
end

local function highest(list, field, floor)
  for _, entry in ipairs(list) do floor = math.max(floor, entry[field]) end
  return floor
end

-- Sorts newest first, and drops each entry that a newer one matches or beats in every field.
local function keep_unbeaten(list, fields)
  table.sort(list, function(a, b)
    for _, field in ipairs(fields) do
      if a[field] ~= b[field] then return a[field] > b[field] end
    end
    return false
  end)
  local function beats(newer, entry)
    return #filter(fields, function(field) return newer[field] < entry[field] end) == 0
  end
  return filter(list, function(entry, kept)
    return #filter(kept, function(newer) return beats(newer, entry) end) == 0
  end)
end

local function unlocked_at(history)
  return history.unlock and history.unlock.at or 0
end

local function paid_until(history)
  return highest(history.locks, 'ends', 0)
end

local function beginning(history)
  return math.max(now, unlocked_at(history) + 1)
end

local function tidy(history)
  if history.unlock and history.unlock.expires <= now then history.unlock = nil end
  local unlocked = unlocked_at(history)
  history.tallies = keep_unbeaten(filter(history.tallies or {}, function(tally)
    return tally.began > unlocked and tally.began + rules.window > now
  end), { 'began', 'count' })
  history.locks = keep_unbeaten(filter(history.locks or {}, function(lock)
    return lock.began > unlocked and lock.ends + rules.remember_locks_for > now
  end), { 'began', 'ends', 'step' })
end

local function merge(history, other)
  tidy(history)
  for _, tally in ipairs(other.tallies or {}) do table.insert(history.tallies, tally) end
  for _, lock in ipairs(other.locks or {}) do table.insert(history.locks, lock) end
  if other.unlock and other.unlock.expires > now then
    local ours = history.unlock or other.unlock
    history.unlock = {
      at = math.max(ours.at, other.unlock.at),
      expires = math.max(ours.expires, other.unlock.expires),
    }
  end
  tidy(history)
end

local function unpaid(history)
  local paid = paid_until(history)
  return filter(history.tallies, function(tally) return tally.began >= paid end)
end

local function spent(history)
  return highest(unpaid(history), 'count', 0)
end

local function spend(history)
  if #unpaid(history) == 0 then
    table.insert(history.tallies, { began = beginning(history), count = 0 })
  end
  for _, tally in ipairs(unpaid(history)) do tally.count = tally.count + 1 end
end

local function lock(history, length, step)
  table.insert(history.locks, { began = beginning(history), ends = now + length, step = step })
  history.tallies = {}
end

local function expires(history)
  return math.max(
    highest(history.tallies, 'began', -math.huge) + rules.window,
    highest(history.locks, 'ends', -math.huge) + rules.remember_locks_for,
    history.unlock and history.unlock.expires or 0)
end

local function lift(history)
  local longest = rules.window + (rules.ladder[#rules.ladder] or 0) + rules.remember_locks_for
  local at = math.max(now, unlocked_at(history))
  history.unlock = {
    at = highest(history.tallies, 'began', highest(history.locks, 'began', at)),
    expires = math.max(expires(history), now + longest),
  }
end
