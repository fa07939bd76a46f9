-- Smooth rates. rules/buckets.rs and rules/bucket.rs explain the rule, and call.lua names the arguments.

local TEN_YEARS = 10 * 366 * 24 * 3600 * 1e6

local function drained_since(time) return max(micros - time, 0) * limit end

local function apply_to_buckets(action)
  local point = window * 1000

  -- Find the bucket of the call's rate, as it is now, and add up what all buckets count for.
  local own_began, own_expires, own_level, own_refunded = nil, 0, 0, 0
  local total, others, kept = 0, '', ''
  for position = 1, #buckets, BUCKET_SIZE do
    local began, ends, at, level, refunded, its_limit, its_window, its_burst = unpack(BUCKET, buckets, position)
    local row = #buckets == BUCKET_SIZE and buckets or buckets:sub(position, position + BUCKET_SIZE - 1)
    if at > micros then
      at, changed = micros, true
      row = pack(BUCKET, began, ends, at, level, refunded, its_limit, its_window, its_burst)
    end
    if ends > now then
      local level_now = max(level - (micros - at) * its_limit, 0)
      if its_limit == limit and its_window == window and its_burst == burst then
        own_began, own_expires, own_level, own_refunded = began, ends, level_now, refunded
        total = total + level_now
      else
        local carried_over = min(math.ceil(level / its_window * window), burst * point) - drained_since(at)
        if level_now > 0 and carried_over > 0 then total = total + carried_over end
        others = others .. row
      end
      kept = kept .. row
    end
  end
  buckets = kept
  if windows ~= '' then total = total + carried_from_windows() end

  local cost = points * point
  if points > 0 and (action == 'add' or (action == 'spend' and cost <= burst * point - total)) then
    own_level = min(own_level + max(cost - drained_since(added_at), 0), TEN_YEARS * limit)
  elseif action == 'refund' and own_began then
    local before_draining = spent_points * point
    if spent_began == own_began then
      before_draining = max(before_draining, spent_level - own_refunded)
    elseif spent_in_store == 1 then
      before_draining = 0
    end
    local units = max(min(cost, before_draining - drained_since(spent_at), own_level), 0)
    own_level, own_refunded = own_level - units, own_refunded + units
  else
    return
  end

  local empties = micros + math.ceil(own_level / limit)
  own_expires = max(own_expires, (empties - math.fmod(empties, 1000)) / 1000 + 1)
  -- The key gets a window more than it needs, so that most spends need not move its expiry.
  if own_expires > new_expires then keep_until(own_expires + window) end
  local own = pack(BUCKET, own_began or now, own_expires, micros, own_level, own_refunded, limit, window, burst)
  buckets, changed = own .. first_rows(others, MOST_BUCKETS - 1, BUCKET_SIZE), true
end
