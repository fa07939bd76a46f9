-- The twin of mod.rs. It works on a record's `bucket`.

local TEN_YEARS = 10 * 366 * 24 * 3600 * 1e6
local count = {}

local function units(bucket, points)
  return points * (bucket.window * 1000)
end

local function rescale(amount, from, to)
  return from == to and amount or amount / from * to
end

local function pour_in(bucket, amount)
  bucket.level = math.min(bucket.level + amount, TEN_YEARS * bucket.limit)
end

local function take_out(bucket, amount)
  amount = math.max(math.min(amount, bucket.level), 0)
  bucket.level = bucket.level - amount
  return amount
end

-- Makes a copy.
local function as_of_now(old)
  local elapsed = math.max(micros - old.at, 0)
  local bucket = {
    began = old.began, at = old.at + elapsed, level = old.level, refunded = old.refunded,
    limit = old.limit, window = old.window,
  }
  bucket.drained = old.drained + take_out(bucket, elapsed * bucket.limit)
  return bucket
end

local function points(bucket)
  return bucket and as_of_now(bucket).level / units(bucket, 1) or 0
end

function count.tidy(record)
  if points(record.bucket) <= 0 or not spares(record, count.began(record)) then record.bucket = nil end
end

function count.adopt(record, terms)
  local old = record.bucket
  if not old or (old.limit == terms.limit and old.window == terms.window) then return false end
  local bucket = as_of_now(old)
  for _, field in ipairs({ 'level', 'drained', 'refunded' }) do
    bucket[field] = math.ceil(rescale(bucket[field], old.window, terms.window))
  end
  local level = bucket.level
  bucket.level, bucket.limit, bucket.window = 0, terms.limit, terms.window
  pour_in(bucket, level)
  record.bucket = bucket
  return true
end

function count.step(record, op, arg, terms)
  local began = math.max(micros, beginning(record) * 1000)
  local bucket = as_of_now(record.bucket or {
    began = began, at = began, level = 0, drained = 0, refunded = 0,
    limit = terms.limit, window = terms.window,
  })
  if op == 'spend' and units(bucket, arg) > units(bucket, terms.burst) - bucket.level then
    return REFUSED
  elseif op ~= 'refund' then
    pour_in(bucket, units(bucket, arg))
  elseif arg.receipt.began == bucket.began then
    local function mark(n) return math.floor(rescale(arg.receipt.marks[n], terms.window, bucket.window)) end
    local still_there = math.max(mark(1), mark(2) - bucket.refunded) - bucket.drained
    bucket.refunded = bucket.refunded + take_out(bucket, math.min(units(bucket, arg.points), still_there))
  end
  record.bucket = bucket
  return ALLOWED
end

function count.merge(record, other)
  if points(other.bucket) > points(record.bucket) then record.bucket = other.bucket end
end

function count.began(record)
  return record.bucket and math.floor(record.bucket.began / 1000) or 0
end

function count.expires(record)
  local bucket = record.bucket
  return bucket and math.ceil((bucket.at + math.ceil(bucket.level / bucket.limit)) / 1000) or 0
end

function count.encode(record, fields)
  local bucket, rest = record.bucket, cjson.encode(fields)
  if not bucket then return rest end
  -- By hand, since cjson keeps only 14 digits of a number.
  return string.format(
    '{"bucket":{"began":%.0f,"at":%.0f,"level":%.0f,"drained":%.0f,"refunded":%.0f,'
      .. '"limit":%.0f,"window":%.0f}%s',
    bucket.began, bucket.at, bucket.level, bucket.drained, bucket.refunded,
    bucket.limit, bucket.window,
    rest == '{}' and '}' or ',' .. rest:sub(2))
end
