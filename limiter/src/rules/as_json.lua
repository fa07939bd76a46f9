-- A key's value is its record, as JSON. Returns the verdict and the new record.
local function step(key, command)
  command = read_command(command)
  local stored, record = fetch(key, command, cjson.decode)
  local verdict, json, expires = apply(record, command)
  if json ~= stored then store(key, stored, json, expires) end
  return verdict, json
end
