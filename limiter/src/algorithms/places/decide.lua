-- Takes, renews or frees a place, and returns what the key held before. mod.rs explains the rule, and
-- wire.rs the stored form. redis/prelude.lua defines the names that are not defined here.

local ROW, ROW_SIZE = '<dd', 16
local lapses = now + rules.hold_for

local function decide(key, op, hold_id, limit)
  local value = call('GET', key)
  if op == 'show' then return value end
  local rows, locks = split_rows(value)

  -- Keep the holds that have not lapsed, apart from the one of this call. A peek has no hold's id.
  local holds = {}
  for position = 1, #rows, ROW_SIZE do
    local id, its_lapses = struct.unpack(ROW, rows, position)
    if its_lapses > now and (id ~= hold_id or op == 'peek') then
      holds[#holds + 1] = struct.pack(ROW, id, math.min(its_lapses, lapses))
    end
  end
  if op == 'renew' or (op == 'reserve' and #holds < limit and not has_a_block(locks)) then
    holds[#holds + 1] = struct.pack(ROW, hold_id, lapses)
  end

  local new_rows = table.concat(holds)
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
