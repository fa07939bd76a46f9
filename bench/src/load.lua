-- For wrk. Its arguments are how many client addresses to play, a form to post or "", and any API
-- tokens to send in turn. In the form, NUMBER stands for that of the address.

local requests, turn = {}, 0

function init(args)
  local addresses, form = tonumber(args[1]), args[2]
  for n = 1, addresses do
    local k = n * 7919 % addresses
    local address = ("10.%d.%d.%d"):format(k / 65536, k / 256 % 256, k % 256)
    local headers = { ["X-Forwarded-For"] = address }
    for name, value in pairs(wrk.headers) do headers[name] = value end
    if args[3] then headers["Authorization"] = "Bearer " .. args[3 + n % (#args - 2)] end
    if form ~= "" then
      headers["Content-Type"] = "application/x-www-form-urlencoded"
      requests[n] = wrk.format("POST", nil, headers, (form:gsub("NUMBER", n)))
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
