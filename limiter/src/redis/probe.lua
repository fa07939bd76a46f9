-- Runs every command that the limiter can run, and names the one that fails.
--
-- The key holds the time at which it was first set, and every probe renews it. So its value changes
-- only when Redis loses its data, or when nobody has probed for a minute.

local function need(command, ...)
  local reply = try(command, ...)
  if type(reply) == 'table' and reply.err then error('cannot run ' .. command .. ': ' .. reply.err, 0) end
  return reply
end

return each_key('', function(key)
  local first_set = need('GET', key) or format('%d', micros)
  local function set() need('SET', key, first_set, 'PXAT', now + 60000) end
  set()
  need(redis.REDIS_VERSION_NUM and 'PEXPIRETIME' or 'PTTL', key)
  need('INCR', key)
  need('DEL', key)
  set()
  return first_set
end)
