-- Applies one call to a smooth rate. mod.rs and bucket.rs explain the rule, and wire.rs the stored
-- forms. redis/prelude.lua runs first, and defines the names that are not defined here.
--
-- Making a table for each key would slow Redis down. So `decide` works on the packed form, and a
-- value in JSON is converted to that and back.

local MOST_BUCKETS, TEN_YEARS = 8, 10 * 366 * 24 * 3600 * 1e6
local pack, unpack, ceil, min, max = struct.pack, struct.unpack, math.ceil, math.min, math.max

-- A bucket is began, at, level, drained, refunded, limit, window and burst. The first one comes after
-- the letter, and has the key's expiry before its burst.
local LETTER, BUCKET, BUCKET_SIZE = string.byte('b'), '<dddddddd', 64
local FIRST_BUCKET, FIRST_POSITION, EXPIRY_POSITION = '<dddddddxxxxxxxxd', 2, 58

-- Returns the packed buckets, and the rest of the record.
local function from_json(key, value)
  local record = cjson.decode(value)
  local b, further = record.bucket, record.further_buckets or NONE
  record.bucket, record.further_buckets = nil, nil
  if not b then return '', record end
  local packed = pack('<Bddddddddd',
    LETTER, b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, expiry(key), b.burst or 0)
  for _, b in ipairs(further) do
    packed = packed .. pack(BUCKET, b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, b.burst)
  end
  return packed, record
end

-- The buckets are written by hand, since cjson keeps only 14 digits of a number.
local function to_json(packed, record)
  local fields =
    '{"began":%d,"at":%d,"level":%.0f,"drained":%.0f,"refunded":%.0f,"limit":%d,"window":%d,"burst":%d}'
  local further = {}
  for position = FIRST_POSITION + 8 + BUCKET_SIZE, #packed, BUCKET_SIZE do
    further[#further + 1] = format(fields, unpack(BUCKET, packed, position))
  end
  return '{"bucket":' .. format(fields, unpack(FIRST_BUCKET, packed, FIRST_POSITION)) .. ','
    .. (further[1] and '"further_buckets":[' .. table.concat(further, ',') .. '],' or '')
    .. cjson.encode(record):sub(2)
end

local function decide(key, op, points, limit, window, burst, receipt, spend_mark, level_mark)
  local value = call('GET', key)
  if op == 'show' then return value end
  local packed, record = value or '', nil
  if value and value:byte() ~= LETTER then packed, record = from_json(key, value) end
  -- An older instance stores no burst.
  if #packed == 1 + BUCKET_SIZE then packed = packed .. pack('<d', 0) end
  local cost, full = points * (window * 1000), burst * (window * 1000)

  -- Find the bucket of this rate, as it is now, and add up the level. Empty buckets are left out.
  local own_began, own_level, own_drained, own_refunded = nil, 0, 0, 0
  local total, others, dates_changed = 0, '', false
  local layout, position = FIRST_BUCKET, FIRST_POSITION
  while position < #packed do
    local began, at, level, drained, refunded, its_limit, its_window, its_burst, next_position =
      unpack(layout, packed, position)
    if at > micros then
      at, dates_changed = micros, true
      packed = packed:sub(1, position + 7) .. pack('<d', at) .. packed:sub(position + 16)
    end
    local level_now = level - (micros - at) * its_limit
    local has_this_rate = its_limit == limit and its_window == window and (its_burst == burst or its_burst == 0)
    if level_now > 0 and has_this_rate and not own_began then
      own_began, own_level, own_drained, own_refunded = began, level_now, drained + (level - level_now), refunded
      total = total + level_now
    elseif level_now > 0 then
      local carried_over = min(ceil(level / its_window * window), full) - (micros - at) * limit
      total = total + (has_this_rate and level_now or max(carried_over, 0))
      others = others .. pack(BUCKET, began, at, level, drained, refunded, its_limit, its_window, its_burst)
    end
    layout, position = BUCKET, next_position
  end

  local is_granted = op == 'spend' and cost <= full - total and not (record and is_blocked(record))
  local level_changed = true
  if (is_granted or op == 'overrun') and points > 0 then
    own_level = min(own_level + cost, TEN_YEARS * limit)
  elseif op == 'refund' and own_began == receipt then
    local still_there = max(spend_mark, level_mark - own_refunded) - own_drained
    local units = max(min(cost, still_there, own_level), 0)
    own_level, own_refunded = own_level - units, own_refunded + units
  elseif dates_changed then
    level_changed = false
  else
    return value
  end

  local new_expiry
  if level_changed then
    -- Setting an expiry costs Redis time, so it is set a window ahead and then kept while it is enough.
    local expires = packed ~= '' and unpack('<d', packed, EXPIRY_POSITION) or value and expiry(key) or 0
    local empties = (micros + own_level / limit) / 1000
    if expires <= empties + 1 then new_expiry = ceil(empties) + window end
    if #others >= MOST_BUCKETS * BUCKET_SIZE then others = others:sub(1, (MOST_BUCKETS - 1) * BUCKET_SIZE) end
    local own = pack('<Bddddddddd', LETTER,
      own_began or micros, micros, own_level, own_drained, own_refunded, limit, window, new_expiry or expires, burst)
    packed = own .. others
  end
  store(key, record and has_more_than_a_count(record) and to_json(packed, record) or packed, new_expiry)
  return value
end

return each_call(decide)
