-- Applies one call to a smooth rate. mod.rs and bucket.rs explain the rule, and wire.rs the stored
-- forms. redis/prelude.lua runs first, and defines the names that are not defined here.

local MOST_BUCKETS, TEN_YEARS = 8, 10 * 366 * 24 * 3600 * 1e6
local LETTER = string.byte('b')
local pack, unpack, min, max = struct.pack, struct.unpack, math.min, math.max

local function new_bucket(began, at, level, drained, refunded, limit, window, burst)
  return {
    began = began, at = at, level = level, drained = drained, refunded = refunded,
    limit = limit, window = window, burst = burst,
  }
end

-- Returns the buckets, the key's expiry, and the rest of the record if the value is JSON.
local function decode(key, value)
  if not value then return {}, 0 end
  if value:byte() ~= LETTER then
    local record = cjson.decode(value)
    local buckets = record.further_buckets or {}
    if record.bucket then table.insert(buckets, 1, record.bucket) end
    record.bucket, record.further_buckets = nil, nil
    return buckets, expiry(key), record
  end
  local began, at, level, drained, refunded, limit, window, expires = unpack('<dddddddd', value, 2)
  local burst = #value > 65 and unpack('<d', value, 66) or 0
  local buckets = { new_bucket(began, at, level, drained, refunded, limit, window, burst) }
  for position = 74, #value, 64 do
    buckets[#buckets + 1] = new_bucket(unpack('<dddddddd', value, position))
  end
  return buckets, expires
end

local function encode(buckets, expires, record)
  if record and has_more_than_a_count(record) then
    -- The buckets are written by hand, since cjson keeps only 14 digits of a number.
    local texts = {}
    for index, b in ipairs(buckets) do
      texts[index] = format(
        '{"began":%d,"at":%d,"level":%.0f,"drained":%.0f,"refunded":%.0f,"limit":%d,"window":%d,"burst":%d}',
        b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, b.burst or 0)
    end
    local further = texts[2] and '"further_buckets":[' .. table.concat(texts, ',', 2) .. '],' or ''
    return '{"bucket":' .. texts[1] .. ',' .. further .. cjson.encode(record):sub(2)
  end
  local b = buckets[1]
  local value = pack('<Bddddddddd', LETTER,
    b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, expires, b.burst or 0)
  for index = 2, #buckets do
    b = buckets[index]
    value = value .. pack('<dddddddd',
      b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, b.burst or 0)
  end
  return value
end

local function decide(key, op, points, limit, window, burst, receipt, spend_mark, level_mark)
  local value = call('GET', key)
  if op == 'show' then return value end
  local buckets, expires, record = decode(key, value)
  local cost, full = points * (window * 1000), burst * (window * 1000)

  -- Drop the buckets that are empty, find the one of this rate, and add up the level.
  local dates_changed, own_index, own_level, total, index = false, nil, 0, 0, 1
  while buckets[index] do
    local bucket = buckets[index]
    if bucket.at > micros then bucket.at, dates_changed = micros, true end
    local elapsed, its_burst = micros - bucket.at, bucket.burst or 0
    local level = bucket.level - elapsed * bucket.limit
    if level <= 0 then
      table.remove(buckets, index)
    else
      if bucket.limit == limit and bucket.window == window and (its_burst == burst or its_burst == 0) then
        if not own_index then own_index, own_level = index, level end
        total = total + level
      else
        local carried_over = min(math.ceil(bucket.level / bucket.window * window), full)
        total = total + max(carried_over - elapsed * limit, 0)
      end
      index = index + 1
    end
  end

  local own = buckets[own_index]
  local is_granted = op == 'spend' and cost <= full - total and not (record and is_blocked(record))
  local pours = (is_granted or op == 'overrun') and points > 0
  local refunds = op == 'refund' and own and own.began == receipt
  if pours or refunds then
    -- Move the bucket of this rate to the front, and drain it up to now.
    own = own or new_bucket(micros, micros, 0, 0, 0, limit, window, burst)
    if own_index ~= 1 then
      if own_index then table.remove(buckets, own_index) else buckets[MOST_BUCKETS] = nil end
      table.insert(buckets, 1, own)
    end
    own.drained = own.drained + (own.level - own_level)
    own.at, own.burst = micros, burst
    if pours then
      own.level = min(own_level + cost, TEN_YEARS * limit)
    else
      local still_there = max(spend_mark, level_mark - own.refunded) - own.drained
      local units = max(min(cost, still_there, own_level), 0)
      own.level, own.refunded = own_level - units, own.refunded + units
    end
  elseif not (dates_changed and buckets[1]) then
    return value
  end

  -- Setting an expiry costs Redis time, so it is set a window ahead and then kept while it is enough.
  local first = buckets[1]
  local empties = (first.at + first.level / first.limit) / 1000
  local new_expiry = expires <= empties + 1 and math.ceil(empties) + window
  store(key, encode(buckets, new_expiry or expires, record), new_expiry)
  return value
end

return each_call(decide)
