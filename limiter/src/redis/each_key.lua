-- Runs `step` on each key. The reply is the time, then two values a key.

local replies = { micros }
for i, key in ipairs(KEYS) do
  -- One bad key must not fail the decisions that share its call.
  local ok, number, payload = pcall(step, key, ARGV[i + 1])
  if not ok then
    number, payload = -1, type(number) == 'table' and number.err or tostring(number)
  end
  replies[2 * i], replies[2 * i + 1] = number, payload
end
return replies
