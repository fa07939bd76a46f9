-- The format g1. A record that is only a bucket is packed, since Lua is slow at turning numbers into
-- text. Any other is JSON.

local function decode(value)
  if value:byte() ~= LETTER then return cjson.decode(value) end
  local b, _ = {}
  _, b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window = struct.unpack(PACKED, value)
  return { bucket = b }
end

local function packed(record, expires)
  local b = record.bucket
  if not b or record.locks[1] or record.unlock or record.revision then return end
  return struct.pack(PACKED, LETTER, b.began, b.at, b.level, b.drained, b.refunded, b.limit, b.window, expires)
end

return function(key, command)
  command = read_command(command)
  local stored, record = fetch(key, command, decode)
  local verdict, json, expires = apply(record, command)
  local value = packed(record, expires) or json
  if value ~= stored then store(key, stored, value, expires) end
  return verdict, json
end
