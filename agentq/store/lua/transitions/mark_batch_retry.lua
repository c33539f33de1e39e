-- A batch's items are retried one by one, and the first may end before the next is taken up. That is not the batch's
-- end, so telling of it is left as a chore, which a sweep does if the caller falls silent for `patience`.
local batches = require("batches")
local numbers = require("numbers")
local schema = require("schema")

return function(batch_id, patience)
  local chore = "finish_batch " .. batch_id
  if patience then
    redis.call("ZADD", schema.key.chores(), numbers.now + patience, chore)
  else
    redis.call("ZREM", schema.key.chores(), chore)
    batches.tell_if_finished(batch_id)
  end
  return true
end
