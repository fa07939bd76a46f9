-- Changes each key as `Record::swap` in rules/merge.rs would, and returns the value that it found.
-- The arguments are a `Swap`, packed by arguments.rs.

local only_read                        -- 1 if there is no swap, so that the key is only read
local expected_locks, new_locks        -- two sections of locks
local clear_before                     -- counts that began before this time are dropped
local lost_windows, lost_buckets       -- the sections to restore
local needed_until                     -- the key must be kept at least until then

local function read_swap(packed)
  local keys
  keys, only_read = unpack('<I4B', packed)
  if only_read == 0 then
    expected_locks, new_locks, clear_before, lost_windows, lost_buckets, needed_until =
      unpack('<I4c0I4c0dI4c0I4c0d', packed, 6)
  end
  return keys
end

-- An unlock clears every count, whatever its date.
local CLEAR_ALL = 2 ^ 64

-- A row of a window or of a bucket starts with the time when it began.
local function without_cleared(section, size)
  for position = #section - size + 1, 1, -size do
    if unpack('<d', section, position) < clear_before then section = replace_row(section, position, size, '') end
  end
  return section
end

-- Returns a bucket's level as it is now, and its rate as bytes to compare.
local function level_and_rate(section, position)
  local _, _, at, level, _, limit, window, burst = unpack(BUCKET, section, position)
  return max(level - max(redis_micros - at, 0) * limit, 0), pack('<ddd', limit, window, burst)
end

local function restore_a_bucket(row)
  local level, rate = level_and_rate(row, 1)
  local stored_level, others = 0, buckets
  for position = 1, #buckets, BUCKET_SIZE do
    local its_level, its_rate = level_and_rate(buckets, position)
    if its_rate == rate then stored_level, others = its_level, replace_row(buckets, position, BUCKET_SIZE, '') end
  end
  if stored_level < level then buckets = row .. first_rows(others, MOST_BUCKETS - 1, BUCKET_SIZE) end
end

local function swap(key)
  if only_read == 1 then return load(key) end
  -- An unlock also replaces a value that is no record.
  if clear_before == CLEAR_ALL and not pcall(load, key) then call('DEL', key) end
  local value, ends = load(key)
  if locks ~= expected_locks then return value, ends end

  locks = new_locks
  windows, buckets = without_cleared(windows, WINDOW_SIZE), without_cleared(buckets, BUCKET_SIZE)
  for position = 1, #lost_windows, WINDOW_SIZE do insert_a_window(unpack(WINDOW, lost_windows, position)) end
  for position = 1, #lost_buckets, BUCKET_SIZE do
    restore_a_bucket(lost_buckets:sub(position, position + BUCKET_SIZE - 1))
  end
  keep_until(needed_until)
  save(key)
  return value, ends
end

return each_key(read_swap, swap)
