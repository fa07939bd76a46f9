-- Reads a key, and may replace it. It replies with the value and the expiry that it found.
-- `Swap` in swap.rs explains the modes.

return each_key('sI4c0dI4c0d', function(key, mode, expected, expected_expiry, value, expires)
  local found, found_expiry = try('GET', key) or '', math.max(expiry(key), 0)
  -- A key of another type is reported as a value that is no record, so that an unlock can replace it.
  if type(found) == 'table' then found = found.err end

  local is_unchanged = found == expected and found_expiry == expected_expiry
  if mode == 'force' or (mode == 'if_unchanged' and is_unchanged) then
    if expires > now then store(key, value, expires) else call('DEL', key) end
  end
  return found, found_expiry
end)
