-- Whether a thread exists, and its head as its last ended run left it.
local schema = require("schema")
local threads = require("threads")

return function(space)
  local format = threads.format(space)
  if format > schema.FORMAT then
    return { state = "newer", format = format }
  elseif threads.is_evicted(space) then
    return { state = "evicted" }
  end
  local exists = redis.call("EXISTS", schema.key.thread(space)) == 1
  return { state = exists and "stored" or "unknown", head = threads.head(space) }
end
