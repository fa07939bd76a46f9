-- A move between a smooth rate and a window or a period. rules/carry_over.rs explains the rule, and
-- call.lua names the arguments.

-- The points in the buckets that count at the call's window or period.
local function carried_from_buckets()
  local total = 0
  for position = 1, #buckets, BUCKET_SIZE do
    local _, ends, at, level, _, its_limit, its_window = unpack(BUCKET, buckets, position)
    at = min(at, micros)
    local at_millis = math.floor(at / 1000)
    local counts = at_millis + window > now
    if kind == 'period' then counts = period_begins > 0 and at_millis >= period_begins end
    if counts and ends > now then
      total = total + math.ceil(max(level - (micros - at) * its_limit, 0) / (its_window * 1000))
    end
  end
  return total
end

-- What the windows count for at the call's smooth rate, in the units of that rate.
local function carried_from_windows()
  local most = 0
  for position = 1, #windows, WINDOW_SIZE do
    local began, ends, spent, refunded = unpack(WINDOW, windows, position)
    local level = min(spent - refunded, burst) * (window * 1000)
    if ends > now then most = max(most, level - (micros - min(began, now) * 1000) * limit) end
  end
  return most
end
