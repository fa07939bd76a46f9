-- Takes, renews or frees a place, and returns what the key held before. mod.rs explains the rule, and
-- wire.rs the stored form. redis/prelude.lua defines the names that are not defined here.

local ROW, ROW_SIZE = '<dd', 16
local lapses = now + rules.hold_for

local function replace_row(rows, position, row)
  return rows:sub(1, position - 1) .. row .. rows:sub(position + ROW_SIZE)
end

local function decide(key, op, hold_id, limit)
  local value = call('GET', key)
  if op == 'show' then return value end
  local rows, locks = split_rows(value)

  -- Drop the holds that have lapsed, and the one of this call. For a peek, `hold_id` is only its cost.
  local new_rows = rows
  for position = #rows - ROW_SIZE + 1, 1, -ROW_SIZE do
    local id, its_lapses = struct.unpack(ROW, rows, position)
    if its_lapses <= now or (id == hold_id and op ~= 'peek') then
      new_rows = replace_row(new_rows, position, '')
    elseif its_lapses > lapses then
      -- It was dated before the clock went back.
      new_rows = replace_row(new_rows, position, struct.pack(ROW, id, lapses))
    end
  end
  if op == 'renew' or (op == 'reserve' and #new_rows / ROW_SIZE < limit and not has_a_block(locks)) then
    new_rows = new_rows .. struct.pack(ROW, hold_id, lapses)
  end

  if new_rows == rows then
    return value
  elseif new_rows == '' and locks == '' then
    call('DEL', key)
  else
    -- Locks may need the key to last longer than its holds do.
    store(key, join_rows(new_rows, locks), locks == '' and lapses or math.max(lapses, expiry(key)))
  end
  return value
end

return each_call(decide)
