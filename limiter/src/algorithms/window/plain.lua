-- The format w1. A key's value is one of three things:
--
--   under 2^32   a count, which expires at the end of its window
--   from 2^32    a block, which expires at its end: 2^32, plus a million times its beginning
--   JSON         any other record, as in r1
--
-- The first two suit any instance that only does INCR and compares. The million leaves room for that.

local BLOCKED, ROOM = 2 ^ 32, 1e6

local function decode(value, ends, op, known)
  if ends <= now then return {} end
  local number = tonumber(value)
  if not number then return cjson.decode(value) end
  assert(number >= 0, 'its count is negative')
  if number >= BLOCKED then
    local began = math.max(math.floor((number - BLOCKED) / ROOM + 0.5), 1)
    return { locks = { { began = began, ends = ends, step = 0 } } }
  end
  local began = ends - rules.terms.window
  -- The expiry was set for a longer window, if the policy has changed since.
  if op ~= 'show' then began = math.min(began, beginning(known)) end
  -- An unlock deletes the key, so a count of the same millisecond came after it.
  if began == unlocked_at(known) then began = began + 1 end
  return { tallies = { { began = began, count = number } } }
end

-- Returns the value and its expiry, if the record can do without JSON.
local function as_number(record)
  local block, tally = record.locks[1], record.tallies[1]
  if record.locks[2] or record.tallies[2] or (record.unlock and record.unlock.lifted) then return end
  local window_ends = window.expires(record)
  if block and block.ends >= window_ends then
    return string.format('%.0f', BLOCKED + block.began * ROOM), block.ends
  elseif not block and not (tally and tally.length) then
    return string.format('%d', window.spent(record)), window_ends
  end
end

return function(key, command)
  command = read_command(command)
  local stored_expires = expiry(redis.call, key)
  local stored, record = fetch(key, command, function(value)
    return decode(value, stored_expires, command.op, command.known or {})
  end)
  local verdict, json, expires = apply(record, command)
  local value, ends = as_number(record)
  if value then expires = ends else value = json end
  if value ~= stored or expires ~= stored_expires then store(key, stored, value, expires) end
  return verdict, json
end
