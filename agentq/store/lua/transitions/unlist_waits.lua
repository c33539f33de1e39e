-- Takes out the entries whose waits are over, among the newest under a sequence number. See `wait_index`.
local schema = require("schema")
local wait_index = require("wait_index")

local PAGE = 200

return function(index, code, before)
  local name = schema.key.index(index)
  for _, entry in ipairs(redis.call("ZRANGE", name, "(" .. before, "-inf", "BYSCORE", "REV", "LIMIT", 0, PAGE)) do
    local run, newer = wait_index.find(entry, code)
    if not (run or newer) then
      redis.call("ZREM", name, entry)
    end
  end
end
