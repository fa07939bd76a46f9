-- The start of every script. It reads Redis's clock, and defines what the scripts have in common.

local call, try, format = redis.call, redis.pcall, string.format
local NONE = {}

local time = try('TIME')
if time.err then return redis.error_reply('ERR cannot run TIME: ' .. time.err) end
local micros = time[1] * 1e6 + time[2]
local now = math.floor(micros / 1000)

-- The numbers of the policy. `Rules` in rules/mod.rs lists them.
local rules = cjson.decode(ARGV[1])

-- When a key expires, in milliseconds like `now`. It is -2 if there is no such key, and -1 if never.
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

-- Sets a key. Without `expires`, it keeps the expiry that it has.
local function store(key, value, expires)
  if expires then call('SET', key, value, 'PXAT', format('%d', expires)) else call('SET', key, value, 'KEEPTTL') end
end

local function is_blocked(record)
  for index = 1, #(record.locks or NONE) do
    if record.locks[index].ends > now then return true end
  end
end

-- Drops what has expired from a quota's record, apart from its count, and tells whether anything is
-- left. Older instances write a `revision` field and rely on it, so it stays until it expires.
local function has_more_than_a_count(record)
  if record.locks and not is_blocked(record) then record.locks = nil end
  if record.unlock and record.unlock.expires <= now then record.unlock = nil end
  if record.revision and record.revision.expires <= now then record.revision = nil end
  return record.locks or record.unlock or record.revision
end

-- For the values that algorithms/rows.rs describes. Returns the packed rows, and the locks as JSON or ''.
local function split_rows(value)
  if not value then return '', '' end
  local rows, position = struct.unpack('<I4c0', value)
  return rows, value:sub(position)
end

local function join_rows(rows, locks) return struct.pack('<I4c0', #rows, rows) .. locks end

local function has_a_block(locks) return locks ~= '' and is_blocked(cjson.decode(locks)) end

-- Runs `step(key, ...)` on every key, and returns the script's reply.
--
-- Each argument after the first is packed in binary. It has a number of keys, and then the values
-- to pass for each of those keys, as `layout` describes them.
--
-- The reply is the time, and then a pair for each key: the value and the expiry that `step` returned.
-- If `step` failed, the pair is the error and false, so that one bad key does not fail the others.
local function each_key(layout, step)
  local reply, index = { micros }, 0
  local function run(keys, ...)
    for _ = 1, keys do
      index = index + 1
      local ok, value, expires = pcall(step, KEYS[index], ...)
      if not ok and type(value) == 'table' then value = value.err end
      reply[2 * index], reply[2 * index + 1] = value, ok and (expires or 0)
    end
  end
  for argument = 2, #ARGV do run(struct.unpack('<I4' .. layout, ARGV[argument])) end
  return reply
end

-- As `each_key`, for `decide(key, op, points, limit, window, burst, began, mark, mark, begins, ends)`.
-- A call on a hold has the hold's id as its points. `began` and the marks are the fields of a refund's
-- `Receipt` in rules/call.rs. The call can be counted only from `begins` up to `ends`, which for most
-- rates is always.
local function each_call(decide) return each_key('sddddddddd', decide) end
