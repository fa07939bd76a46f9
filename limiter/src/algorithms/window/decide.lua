-- Applies one call to a fixed window, and returns what the key held before: false for a new key.
-- mod.rs explains the rule, and wire.rs the stored forms. Other names come from redis/prelude.lua.

local BLOCK, MOST_POINTS, NO_SUCH_KEY = 2 ^ 32, 2 ^ 32 - 1, -2
local uses_numbers, policy_window = not rules.keeps_counts, rules.window

local function from_number(number, expires)
  if number < BLOCK then return { tallies = { { began = expires - policy_window, count = number } } } end
  local began = math.floor((number - BLOCK) / 1e6 + 0.5)
  return { locks = { { began = began, ends = expires, step = 0 } } }
end

-- The text after the count in a lone tally's JSON. That JSON is handled by hand, since cjson is slower.
local function ending(length) return length == policy_window and '}]}' or format(',"length":%d}]}', length) end

-- Returns the value, and whether it is a number.
local function encode(record)
  local first = record.tallies[1]
  if record.tallies[2] or has_more_than_a_count(record) then return cjson.encode(record) end
  if uses_numbers and not first.length then return format('%d', first.count), true end
  return format('{"tallies":[{"began":%d,"count":%d', first.began, first.count) .. ending(first.length or policy_window)
end

local function decide(key, op, points, limit, window, _, receipt)
  -- A spend on a number needs no decoding. A new key is set to the points. Any other is raised by
  -- one with INCR. If the spend is refused, or costs other than one point, the count is then corrected.
  if uses_numbers and op == 'spend' and window == policy_window then
    local expires = expiry(key)
    if expires == NO_SUCH_KEY and points > 0 and points <= limit then
      store(key, format('%d', points), now + window)
      return false
    end
    local raised = expires > now and expires <= now + window and try('INCR', key)
    if type(raised) == 'number' then
      local before = raised - 1
      local after = (before + points <= limit) and (before + points) or before
      if after ~= raised then store(key, format('%d', after)) end
      return before, expires
    end
  end

  local value = call('GET', key)

  -- A spend that fits into a lone running tally of its own length changes only the count in the text.
  local start, began, count, rest = (value or ''):match('^({"tallies":%[{"began":(%d+),"count":)(%d+)(.*)')
  if start and op == 'spend' and rest == ending(window) then
    local age, new_count = now - began, count + points
    if age >= 0 and age < window and new_count <= limit then
      store(key, start .. format('%d', new_count) .. rest)
      return value
    end
  end

  -- Every other call decodes the record.
  local number = uses_numbers and tonumber(value)
  local expires = number and expiry(key) or 0
  if op == 'show' then return value, expires end
  local record = number and from_number(number, expires) or value and cjson.decode(value) or {}
  local tallies = record.tallies or {}
  record.tallies = tallies

  -- Bring the tallies up to date, and find the highest that this call sees.
  local dates_changed, highest, newest_long_enough = false, nil, 0
  for index = #tallies, 1, -1 do
    local tally = tallies[index]
    local length = tally.length or policy_window
    if tally.began > now + 1 then tally.began, dates_changed = now, true end
    if tally.began + length <= now then
      table.remove(tallies, index)
    else
      local is_seen = tally.began + window > now
      if is_seen and (not highest or tally.count > highest.count) then highest = tally end
      if length >= window and tally.began > newest_long_enough then newest_long_enough = tally.began end
    end
  end

  local fits = (highest and highest.count or 0) + points <= limit
  local is_granted = op == 'spend' and fits and not is_blocked(record)
  if (is_granted or op == 'overrun') and points > 0 then
    if not highest then
      highest = { began = now, count = 0, length = 0 }
      tallies[#tallies + 1] = highest
    end
    if (highest.length or policy_window) < window then
      highest.length = window ~= policy_window and window or nil
      dates_changed = true
    end
    for index = 1, #tallies do
      local count = tallies[index].count + points
      tallies[index].count = count < MOST_POINTS and count or MOST_POINTS
    end
  elseif op == 'refund' and tallies[1] and receipt == newest_long_enough then
    for _, tally in ipairs(tallies) do
      if tally.began <= receipt then tally.count = math.max(tally.count - points, 0) end
    end
  elseif not dates_changed then
    return value, expires
  end

  -- Setting an expiry costs Redis time, so it is set only when it must move. A number has to expire
  -- exactly when its window ends. Any other value may have to outlive its tallies.
  local new_value, is_number = encode(record)
  local new_expiry
  if is_number then
    new_expiry = tallies[1].began + policy_window
  elseif dates_changed then
    new_expiry = value and expiry(key) or 0
    for _, tally in ipairs(tallies) do
      new_expiry = math.max(new_expiry, tally.began + (tally.length or policy_window))
    end
  end
  store(key, new_value, new_expiry ~= expires and new_expiry)
  return value, expires
end

return each_call(decide)
