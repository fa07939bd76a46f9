-- Spends one point of a packed bucket in two calls, and returns the new value. Anything else, a
-- refusal included, goes to packed.lua.

local call, pack, unpack = redis.call, struct.pack, struct.unpack
local limit, window, burst = rules.terms.limit, rules.terms.window, rules.terms.burst
local point = window * 1000

local function spend(key)
  local began, at, level, drained, refunded, expires = micros, micros, 0, 0, 0, 0
  local stored = call('GET', key)
  if stored then
    if stored:byte() ~= LETTER then return end
    local _, its_limit, its_window
    _, began, at, level, drained, refunded, its_limit, its_window, expires = unpack(PACKED, stored)
    if its_limit ~= limit or its_window ~= window or at > micros then return end
    local gone = (micros - at) * limit
    level, drained = level - gone, drained + gone
    if level <= 0 then began, level, drained, refunded = micros, 0, 0, 0 end
  end
  if point > burst * point - level then return end
  level = level + point

  -- Moving an expiry costs Redis half as much again, so it is set a window ahead and then kept.
  local empties = (micros + level / limit) / 1000
  local keeps = expires > empties + 1
  if not keeps then expires = math.ceil(empties) + window end
  local value = pack(PACKED, LETTER, began, micros, level, drained, refunded, limit, window, expires)
  if keeps then call('SET', key, value, 'KEEPTTL') else call('SET', key, value, 'PXAT', expires) end
  return value
end

local function step(key, command)
  local value = not command and spend(key)
  if value then return 0, value end
  return general_step(key, command)
end
