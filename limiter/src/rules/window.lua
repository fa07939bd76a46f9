-- The twin of window.rs. A key's value is its count, and its expiry is the end of its window.

local call = redis.call
local BLOCKED = 2 ^ 32
-- Formatted once, since Lua is slow at turning numbers into text.
local new_window_ends = string.format('%d', now + rules.window)

-- Returns the count and the end of the window. No command means a hit.
local function step(key, command)
  local ends = call('PEXPIRETIME', key)

  if not command then
    if ends > now then return call('INCR', key), ends end
    call('SET', key, '1', 'PXAT', new_window_ends)
    return 1, now + rules.window
  end

  command = cjson.decode(command)
  if command.op == 'unlock' then
    call('DEL', key)
  elseif command.op == 'block' then
    call('SET', key, BLOCKED, 'PXAT', now + command.arg)
    return BLOCKED, now + command.arg
  elseif ends > now then
    return assert(tonumber(call('GET', key)), 'not a count'), ends
  end
  return 0, 0
end
