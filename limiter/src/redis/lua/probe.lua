-- Runs every command that a decision can run, and names the one that fails. It takes no arguments.
--
-- The key is a counter of one process's probes. This adds one to it, and returns the new count.

local function need(command, ...)
  local reply = try(command, ...)
  if type(reply) == 'table' and reply.err then error('cannot run ' .. command .. ': ' .. reply.err, 0) end
  return reply
end

return each_key(no_arguments, function(key)
  local count = need('GET', key) or 0
  local function set() need('SET', key, count, 'PXAT', redis_millis + 60000) end
  -- `SET` comes first, since a full Redis 6.2 refuses only the first write of a script.
  set()
  need(redis.REDIS_VERSION_NUM and 'PEXPIRETIME' or 'PTTL', key)
  need('DEL', key)
  set()
  return need('INCR', key)
end)
