-- Saves what a batch's courier has learnt, and when the batch is next due. One with no calls left is removed.
local numbers = require("numbers")
local schema = require("schema")

local key, field = schema.key, schema.field

return function(agent, id, token, delay, record)
  if redis.call("HGET", key.message_batch(id), field.courier()) ~= token then
    return false
  elseif redis.call("EXISTS", key.batched_calls(id)) == 0 then
    redis.call("ZREM", key.message_batches(agent), id)
    redis.call("DEL", key.message_batch(id))
    return true
  elseif record then
    redis.call("HSET", key.message_batch(id), field.record(), record)
  end
  redis.call("ZADD", key.message_batches(agent), numbers.whole(numbers.now + delay), id)
  return true
end
