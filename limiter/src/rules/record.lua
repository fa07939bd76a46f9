-- The twin of record.rs. A key's value is its record, as JSON.

local ALLOWED, REFUSED, JUST_LOCKED, BUSY = 0, 1, 2, 3

local function release(record, id)
  record.holds = filter(record.holds, function(hold) return hold.id ~= id end)
end

local function is_refusing(record)
  return paid_until(record) > now or (#rules.ladder == 0 and spent(record) >= rules.limit)
end

local function decide(record, op, arg)
  if op == 'unlock' then
    lift(record)
  elseif op == 'block' then
    lock(record, arg, 0)
    return REFUSED
  elseif is_refusing(record) then
    return REFUSED
  elseif op == 'hit' then
    spend(record)
  elseif op == 'reserve' then
    if #record.holds >= math.max(rules.limit - spent(record), 1) then return BUSY end
    table.insert(record.holds, { id = arg, lapses = now + rules.hold_for })
  elseif op == 'fail' then
    spend(record)
    if spent(record) >= rules.limit then
      local step = highest(record.locks, 'step', 0) + 1
      lock(record, rules.ladder[math.min(step, #rules.ladder)], step)
      return JUST_LOCKED
    end
  end
  return ALLOWED
end

local function encode(record)
  -- cjson would write an empty list as an object.
  local function unless_empty(list) return list[1] and list end
  return cjson.encode({
    tallies = unless_empty(record.tallies),
    locks = unless_empty(record.locks),
    unlock = record.unlock,
    holds = unless_empty(record.holds),
  })
end

-- Returns the verdict and the new record.
local function step(key, command)
  command = cjson.decode(command)
  local stored = redis.call('GET', key) or '{}'
  local record = cjson.decode(stored)

  -- The caller's copy comes first, so a Redis that lost its data frees nobody.
  merge(record, command.known or {})
  record.holds = filter(record.holds or {}, function(hold) return hold.lapses > now end)
  for _, hold in ipairs(command.abandoned or {}) do release(record, hold.id) end
  if command.op == 'release' or command.op == 'fail' then release(record, command.arg) end

  local verdict = decide(record, command.op, command.arg)
  tidy(record)

  local encoded = encode(record)
  if encoded ~= stored then
    local expiry = highest(record.holds, 'lapses', expires(record))
    if expiry > now then redis.call('SET', key, encoded, 'PXAT', expiry) else redis.call('DEL', key) end
  end
  return verdict, encoded
end
