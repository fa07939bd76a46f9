-- The twin of mod.rs. It works on a record's `tallies`.

local MOST_POINTS = 2 ^ 32 - 1
local window = {}

local function tally_ends(tally)
  return tally.began + (tally.length or rules.terms.window)
end

local function own_length(terms)
  if terms.window ~= rules.terms.window then return terms.window end
end

local function unpaid(record)
  local paid = paid_until(record)
  return filter(record.tallies, function(tally) return tally.began >= paid end)
end

function window.spent(record)
  return highest(unpaid(record), 'count', 0)
end

function window.add(record, points, terms)
  local tallies = unpaid(record)
  if #tallies == 0 then
    tallies[1] = { began = beginning(record), count = 0, length = own_length(terms) }
    append(record.tallies, tallies)
  end
  for _, tally in ipairs(tallies) do tally.count = math.min(tally.count + points, MOST_POINTS) end
end

function window.tidy(record)
  local live = filter(record.tallies, function(tally)
    return tally.count > 0 and tally_ends(tally) > now and spares(record, tally.began)
  end)
  record.tallies = keep_unbeaten(live, { 'began', 'count', 'length' }, function(a, b)
    return a.count >= b.count and tally_ends(a) >= tally_ends(b)
  end)
end

function window.adopt(record, terms)
  local length, changed = own_length(terms), false
  for _, tally in ipairs(record.tallies) do
    tally.length, changed = length, changed or tally.length ~= length
  end
  if changed then
    record.tallies = filter(record.tallies, function(tally) return tally_ends(tally) > now end)
  end
  return changed
end

function window.step(record, op, arg, terms)
  if op == 'spend' and window.spent(record) + arg > terms.limit then
    return REFUSED
  elseif op == 'refund' then
    for _, tally in ipairs(record.tallies) do
      if tally.began <= arg.receipt.began then tally.count = math.max(tally.count - arg.points, 0) end
    end
  else
    window.add(record, arg, terms)
  end
  return ALLOWED
end

function window.merge(record, other)
  append(record.tallies, other.tallies)
end

function window.began(record)
  return highest(record.tallies, 'began', 0)
end

function window.expires(record)
  local expires = 0
  for _, tally in ipairs(record.tallies) do expires = math.max(expires, tally_ends(tally)) end
  return expires
end

function window.encode(record, fields)
  fields.tallies = unless_empty(record.tallies)
  return cjson.encode(fields)
end
