-- For wrk. Its arguments are how many client addresses to play, and a token or "".
-- On /login, each request is a wrong password for another email.

local requests, turn = {}, 0

function init(args)
  local addresses, token = tonumber(args[1]), args[2]
  for n = 1, addresses do
    local k = n * 7919 % addresses
    local address = ("10.%d.%d.%d"):format(k / 65536, k / 256 % 256, k % 256)
    local headers = { ["X-Forwarded-For"] = address }
    if token ~= "" then headers["Authorization"] = "Bearer " .. token end
    if wrk.path == "/login" then
      headers["Content-Type"] = "application/x-www-form-urlencoded"
      requests[n] = wrk.format("POST", nil, headers, ("email=%d@example.com&password=guess"):format(n))
    else
      requests[n] = wrk.format("GET", nil, headers)
    end
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  print(('{"requests":%d,"refused":%d,"per_second":%f,"p99_ms":%f}'):format(
    summary.requests,
    summary.errors.status,
    summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1000
  ))
end
