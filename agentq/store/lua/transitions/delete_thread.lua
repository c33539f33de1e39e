-- Removes a thread's history, and its runs, which must all have ended. Gives whether they had.
local deletion = require("deletion")
local retention = require("retention")
local schema = require("schema")

local key = schema.key

return function(space)
  if redis.call("LLEN", key.thread_line(space)) > 0 then
    return false
  end
  local index = key.index(schema.index.thread(space))
  for _, id in ipairs(redis.call("ZRANGE", index, 0, -1)) do
    if deletion.delete(id) ~= "deleted" then
      return false
    end
  end
  redis.call("UNLINK", index, unpack(retention.thread_keys(space)))
  return true
end
