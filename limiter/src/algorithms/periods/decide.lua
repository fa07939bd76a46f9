-- Applies one call to the tally of one period, and returns what the key held before. mod.rs explains the
-- rule, and wire.rs the stored form. redis/prelude.lua defines the names that are not defined here.

local ROW, ROW_SIZE = '<dddd', 32
local MOST_TALLIES, MOST_POINTS = 8, 2 ^ 32 - 1

local function decide(key, op, points, limit, _, _, receipt, _, _, begins, ends)
  local value = call('GET', key)
  if now < begins or now >= ends then return value end
  local rows, locks = split_rows(value)

  -- Find the tally of this period, and keep the others that are still running.
  local is_new, began, count, others = true, now, 0, ''
  for position = 1, #rows, ROW_SIZE do
    local its_begins, its_ends, its_began, its_count = struct.unpack(ROW, rows, position)
    if its_begins == begins and its_ends == ends then
      is_new, began, count = false, its_began, its_count
    elseif its_ends > now and #others < (MOST_TALLIES - 1) * ROW_SIZE then
      others = others .. rows:sub(position, position + ROW_SIZE - 1)
    end
  end

  local new_count = count
  if op == 'spend' and count + points <= limit and not has_a_block(locks) then
    new_count = count + points
  elseif op == 'overrun' then
    new_count = math.min(count + points, MOST_POINTS)
  elseif op == 'refund' and receipt == began then
    new_count = math.max(count - points, 0)
  end
  if new_count == count then return value end

  -- Only a new tally can need the key to last longer.
  local new_expiry = is_new and math.max(ends, value and expiry(key) or 0)
  store(key, join_rows(struct.pack(ROW, begins, ends, began, new_count) .. others, locks), new_expiry)
  return value
end

return each_call(decide)
