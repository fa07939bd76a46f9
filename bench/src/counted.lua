#!lua flags=allow-cross-slot-keys
-- Adds up the counts under the keys that match ARGV[1], in any of their forms.

local function count(value)
  -- limitador keeps a set of its keys, which GET refuses.
  if type(value) == 'table' then return 0 end
  if value:sub(1, 1) == '{' then return cjson.decode(value).tallies[1].count end
  -- A period: the length of one row, and the row.
  if value:sub(1, 4) == struct.pack('<I4', 32) then return select(5, struct.unpack('<I4dddd', value)) end
  if value:sub(1, 1) ~= 'b' then return tonumber(value) end
  local _, _, level, drained, _, _, window = struct.unpack('<ddddddd', value, 2)
  return (level + drained) / (window * 1000)
end

local sum = 0
for _, key in ipairs(redis.call('KEYS', ARGV[1])) do sum = sum + count(redis.pcall('GET', key)) end
return sum
