-- Loads and saves the record of one key. rules/format.rs describes its bytes.
--
-- Making a table for each key would slow Redis down. So a loaded record is five strings, one for each
-- section, and a script unpacks only the rows that it needs.

-- The policy's numbers, as `Rules` in rules/mod.rs has them. The ladder is a string of doubles.
local policy_window, hold_for, remember_locks_for, ladder = unpack('<dddI4c0', ARGV[1])

local VERSION, RECORD = 2, '<BdI4c0I4c0I4c0I4c0I4c0'
local WINDOW, WINDOW_SIZE, MOST_WINDOWS = '<dddd', 32, 8
local BUCKET, BUCKET_SIZE, MOST_BUCKETS = '<dddddddd', 64, 8
local min, max, byte = math.min, math.max, string.byte

-- The loaded record.
local windows, buckets, holds, locks, applied
-- When its key expires, and when that must be after the changes so far.
local expires, new_expires

-- Returns what the key holds. If that is a bare count, it also returns the expiry.
local function load(key)
  local value, _ = call('GET', key), nil
  if value and byte(value) == VERSION then
    _, expires, windows, buckets, holds, locks, applied = unpack(RECORD, value)
    new_expires = expires
    return value
  end
  windows, buckets, holds, locks, applied, expires, new_expires = '', '', '', '', '', 0, 0
  if not value then return value end

  if not value:find('^%d+$') then error('it holds something that this limiter did not write', 0) end
  expires = expiry(key)
  windows, new_expires = pack(WINDOW, expires - policy_window, expires, value, 0), expires
  return value, expires
end

local function keep_until(time)
  if time > new_expires then new_expires = time end
end

-- The four bytes that give a section's length, by that length.
local length = setmetatable({}, {
  __index = function(known, bytes)
    known[bytes] = pack('<I4', bytes)
    return known[bytes]
  end,
})

local function save(key)
  if new_expires <= redis_millis or (windows == '' and buckets == '' and holds == '' and locks == '') then
    return call('DEL', key)
  end
  -- Joining strings is faster than packing them.
  local value = pack('<Bd', VERSION, new_expires) .. length[#windows] .. windows .. length[#buckets] .. buckets
    .. length[#holds] .. holds .. length[#locks] .. locks .. length[#applied] .. applied
  -- Setting an expiry costs Redis time, so it is set only when it must move.
  if new_expires == expires then return call('SET', key, value, 'KEEPTTL') end
  call('SET', key, value, 'PXAT', format('%d', new_expires))
end

-- Returns the section with `row` in place of the `size` bytes at `position`. An empty `row` removes them.
local function replace_row(section, position, size, row)
  if #section == size then return row end
  return section:sub(1, position - 1) .. row .. section:sub(position + size)
end

-- Returns the first `count` rows of the section.
local function first_rows(section, count, size)
  return #section > count * size and section:sub(1, count * size) or section
end

-- Adds a window. If the record has it already, this keeps the higher of each total.
local function insert_a_window(began, ends, spent, refunded)
  for position = 1, #windows, WINDOW_SIZE do
    local its_began, its_ends, its_spent, its_refunded = unpack(WINDOW, windows, position)
    if its_began == began and its_ends == ends then
      local row = pack(WINDOW, began, ends, max(spent, its_spent), max(refunded, its_refunded))
      windows = replace_row(windows, position, WINDOW_SIZE, row)
      return
    end
  end
  windows = first_rows(windows, MOST_WINDOWS - 1, WINDOW_SIZE) .. pack(WINDOW, began, ends, spent, refunded)
end
