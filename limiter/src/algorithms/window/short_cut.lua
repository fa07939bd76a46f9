-- Spends one point of a plain count in two calls, and returns the count and its window's end.
-- Anything else, a refusal included, goes to plain.lua.

local call, try = redis.call, redis.pcall
local limit, new_ends = rules.terms.limit, now + rules.terms.window
-- Formatted once, since Lua is slow at turning numbers into text.
local new_ends_text = string.format('%d', new_ends)

local function step(key, command)
  if not command then
    local ends = expiry(call, key)
    if ends <= now then
      call('SET', key, '1', 'PXAT', new_ends_text)
      return 1, new_ends
    end
    local spent = ends <= new_ends and try('INCR', key)
    if type(spent) == 'number' then
      if spent <= limit then return spent, ends end
      -- A refusal spends nothing.
      call('SET', key, string.format('%.0f', spent - 1), 'PXAT', ends)
    end
  end
  return general_step(key, command)
end
