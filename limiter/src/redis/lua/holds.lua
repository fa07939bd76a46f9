-- Work that is under way. rules/holds.rs explains the rule, and call.lua names the arguments.

local HOLD, HOLD_SIZE = '<dd', 16

-- Makes, renews or ends the call's hold. A new one needs there to be fewer than `most`.
local function update_holds(action, most)
  local lapses = now + hold_for
  for position = #holds - HOLD_SIZE + 1, 1, -HOLD_SIZE do
    local id, its_lapses = unpack(HOLD, holds, position)
    if its_lapses <= now or (id == hold_id and action ~= 'peek') then
      holds, changed = replace_row(holds, position, HOLD_SIZE, ''), true
    elseif its_lapses > lapses then
      holds, changed = replace_row(holds, position, HOLD_SIZE, pack(HOLD, id, lapses)), true
    end
  end
  if action == 'renew' or (action == 'reserve' and #holds / HOLD_SIZE < most) then
    holds, changed = holds .. pack(HOLD, hold_id, lapses), true
    keep_until(lapses)
  end
end
