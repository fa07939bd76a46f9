-- Fixed windows and periods. rules/windows.rs explains the rule, and call.lua names the arguments.

-- Whether a window counts at the call's rate.
local function counts_now(began, ends)
  if kind ~= 'period' then return began + window > now end
  -- The period of `Rate::until` has only an end.
  if period_begins == 0 then return ends == period_ends end
  -- The same month in another time zone can have begun a little earlier.
  local length = period_ends - period_begins
  return began >= period_begins
    or (2 * (period_begins - began) < length and 2 * math.abs(ends - period_ends) < length)
end

-- The fullest window that counts at the call's rate. `fullest_began` is nil if there is none.
local fullest_began, fullest_ends, fullest_spent, fullest_refunded

-- Drops the windows that have ended, finds the fullest, and returns its count.
local function read_windows()
  local most = 0
  fullest_began, fullest_ends, fullest_spent, fullest_refunded = nil, 0, 0, 0
  for position = #windows - WINDOW_SIZE + 1, 1, -WINDOW_SIZE do
    local began, ends, spent, refunded = unpack(WINDOW, windows, position)
    if ends <= now then
      windows = replace_row(windows, position, WINDOW_SIZE, '')
    else
      if began > now then
        began, changed = now, true
        windows = replace_row(windows, position, WINDOW_SIZE, pack(WINDOW, began, ends, spent, refunded))
      end
      local count = spent - refunded
      if counts_now(began, ends) and (count > most or (count == most and ends > fullest_ends)) then
        most, fullest_began, fullest_ends, fullest_spent, fullest_refunded = count, began, ends, spent, refunded
      end
    end
  end
  return most
end

-- Adds to the two totals of each window that began by `time`.
local function add_to_totals(time, more_spent, more_refunded)
  for position = 1, #windows, WINDOW_SIZE do
    local began, ends, spent, refunded = unpack(WINDOW, windows, position)
    if began <= time then
      refunded = refunded + more_refunded
      local row = pack(WINDOW, began, ends, spent + more_spent, refunded < spent and refunded or spent)
      windows, changed = replace_row(windows, position, WINDOW_SIZE, row), true
    end
  end
end

-- Counts points that were spent at `time`. `read_windows` must have run.
local function add_to_windows(count, time)
  if count == 0 then return end
  local began = fullest_began and fullest_began < time and fullest_began or time
  local ends = kind == 'period' and period_ends or began + window
  local covers_them = fullest_began and fullest_began <= time and fullest_ends >= ends
  local needs_a_window = not covers_them and ends > now
  if needs_a_window then keep_until(ends) end

  -- The first two branches do what the last would, for the usual key with no window or one. They save
  -- Redis a tenth of the call.
  if needs_a_window and windows == '' then
    windows, changed = pack(WINDOW, began, ends, count, 0), true
  elseif covers_them and #windows == WINDOW_SIZE then
    windows, changed = pack(WINDOW, fullest_began, fullest_ends, fullest_spent + count, fullest_refunded), true
  else
    if needs_a_window then insert_a_window(began, ends, fullest_spent, fullest_refunded) end
    add_to_totals(time, count, 0)
  end
end

local function apply_to_windows(action)
  local count = read_windows()
  if buckets ~= '' then count = count + carried_from_buckets() end
  if action == 'spend' and count + points <= limit then
    add_to_windows(points, now)
  elseif action == 'add' then
    add_to_windows(points, math.floor(min(added_at, micros) / 1000))
  elseif action == 'refund' then
    add_to_totals(spent_began, 0, points)
  end
end
