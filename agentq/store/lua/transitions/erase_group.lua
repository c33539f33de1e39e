-- Removes a thread or a batch whose runs have been removed. Gives false if a thread has got a new run meanwhile.
local batches = require("batches")
local deletion = require("deletion")
local retention = require("retention")
local schema = require("schema")

local key = schema.key

return function(kind, id)
  if kind == "thread" then
    redis.call("SREM", key.archived_threads(), id)
    return deletion.delete_thread(id)
  end
  batches.keep_listed(id)
  for index in string.gmatch(redis.call("HGET", key.batch(id), schema.field.indexes()) or "", "%S+") do
    redis.call("ZREM", key.index(index), id)
  end
  redis.call("UNLINK", key.archived_batch(id), unpack(retention.batch_keys(id)))
  return true
end
