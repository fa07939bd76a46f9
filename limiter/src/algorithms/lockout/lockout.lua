-- The twin of mod.rs. It adds `holds` to the window's `tallies`.

local count = { began = window.began }

local function release(record, id)
  record.holds = filter(record.holds, function(hold) return hold.id ~= id end)
end

function count.tidy(record)
  window.tidy(record)
  record.holds = filter(record.holds, function(hold) return hold.lapses > now end)
end

function count.step(record, op, id, terms)
  if op ~= 'reserve' then release(record, id) end
  if is_locked(record) then
    return REFUSED
  elseif op == 'reserve' then
    if #record.holds >= math.max(terms.limit - window.spent(record), 1) then return BUSY end
    table.insert(record.holds, { id = id, lapses = now + rules.hold_for })
  elseif op == 'fail' then
    window.add(record, 1, terms)
    if window.spent(record) >= terms.limit then
      local step = ladder_step(record) + 1
      start_lock(record, rules.ladder[math.min(step, #rules.ladder)], step)
      record.tallies = {}
      return JUST_LOCKED
    end
  end
  return ALLOWED
end

function count.merge(record, other)
  window.merge(record, other)
  for _, hold in ipairs(other.abandoned or {}) do release(record, hold.id) end
end

function count.expires(record)
  return highest(record.holds, 'lapses', window.expires(record))
end

function count.encode(record, fields)
  fields.holds = unless_empty(record.holds)
  return window.encode(record, fields)
end
