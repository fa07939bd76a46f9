#!lua flags=allow-cross-slot-keys
-- Adds up the counts under the keys that match ARGV[1], in any of their forms.

local function count(value)
  -- limitador keeps a set of its keys, which GET refuses.
  if type(value) == 'table' then return 0 end
  if value:byte() ~= 2 then return tonumber(value) end
  -- One of our records, which has one window, one bucket, or only holds.
  local windows, buckets = struct.unpack('<I4c0I4c0', value, 10)
  if windows ~= '' then return (struct.unpack('<d', windows, 17)) end
  if buckets == '' then return 0 end
  local began, _, at, level, _, limit, window = struct.unpack('<ddddddd', buckets)
  local drained = (at - began * 1000) * limit
  return math.floor((level + drained) / (window * 1000) + 0.5)
end

local sum = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do sum = sum + count(redis.pcall('GET', key)) end
return sum
