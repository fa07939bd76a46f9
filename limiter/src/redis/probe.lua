-- Runs every command that a decision can run, and names the one that fails.

local function need(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then error('cannot run ' .. command .. ': ' .. reply.err, 0) end
  return reply
end

local function step(key)
  need('SET', key, '1', 'PXAT', now + 10000)
  need('INCR', key)
  need('GET', key)
  expiry(need, key)
  need('DEL', key)
  return 0, 0
end
