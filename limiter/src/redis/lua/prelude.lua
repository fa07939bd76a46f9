-- The start of every script. It reads Redis's clock, and defines what the scripts have in common.

local call, try, format = redis.call, redis.pcall, string.format
local pack, unpack = struct.pack, struct.unpack

local time = try('TIME')
if time.err then return redis.error_reply('ERR cannot run TIME: ' .. time.err) end
local redis_micros = time[1] * 1e6 + time[2]
local redis_millis = math.floor(redis_micros / 1000)

-- When a key expires, in milliseconds. It is -2 if there is no such key, and -1 if it never expires.
local function expiry(key) return call('PEXPIRETIME', key) end
if not redis.REDIS_VERSION_NUM then
  -- Redis 6.2 tells only the time that is left, which is exact if no millisecond ends meanwhile.
  local function millis()
    local time = call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
  end
  function expiry(key)
    while true do
      local before, left = millis(), call('PTTL', key)
      if left < 0 then return left end
      if millis() == before then return before + left end
    end
  end
end

-- Runs `step(key)` on every key, and returns the script's reply.
--
-- ARGV[1] is about the policy. Each further argument is for the next few keys: `read_arguments` unpacks
-- it, and returns how many keys that is.
--
-- The reply is the time, and then a pair for each key: the value and the expiry that `step` returned.
-- If `step` failed, the pair is the error and false, so that one bad key does not fail the others.
local function each_key(read_arguments, step)
  local reply, index = { redis_micros }, 0
  for argument = 2, #ARGV do
    for _ = 1, read_arguments(ARGV[argument]) do
      index = index + 1
      local ok, value, expires = pcall(step, KEYS[index])
      if not ok and type(value) == 'table' then value = value.err end
      reply[2 * index], reply[2 * index + 1] = value, ok and (expires or 0)
    end
  end
  return reply
end

-- A `read_arguments` for a script that takes none.
local function no_arguments(packed) return (unpack('<I4', packed)) end
