-- Gives a courier a Message Batch that is due, under a lease. From then on no call joins it.
local numbers = require("numbers")
local schema = require("schema")

local key, field, now, whole = schema.key, schema.field, numbers.now, numbers.whole

local function longest_due(agents)
  local agent, id, due = nil, nil, now + 1
  for _, name in ipairs(agents) do
    local first = redis.call("ZRANGE", key.message_batches(name), 0, 0, "WITHSCORES")
    if first[1] and tonumber(first[2]) < due then
      agent, id, due = name, first[1], tonumber(first[2])
    end
  end
  return agent, id
end

return function(agents, token, lease)
  local agent, id = longest_due(agents)
  if not id then
    return nil
  end
  local record = redis.call("HGET", key.message_batch(id), field.record())
  if not record then -- It was evicted. Its steps find that out when their timers ring.
    redis.call("ZREM", key.message_batches(agent), id)
    redis.call("UNLINK", key.batched_calls(id))
    return nil
  end
  local gathering = key.gathering(cjson.decode(record).group)
  if redis.call("GET", gathering) == id then
    redis.call("DEL", gathering)
  end
  redis.call("HSET", key.message_batch(id), field.courier(), token)
  redis.call("ZADD", key.message_batches(agent), whole(now + lease), id)
  local prices = redis.call("HGET", key.prices(), field.prices_version()) or nil
  return { id = id, agent = agent, record = record, now = now, prices = prices }
end
