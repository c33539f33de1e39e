-- What the fleet knows of an endpoint that failed. Calls that have another to go to pass over it, all but one at a time.
local numbers = require("numbers")
local schema = require("schema")

local key, field, now, whole = schema.key, schema.field, numbers.now, numbers.whole
local health = {}

-- The longest that a cooldown grows to, and that a trial call keeps the others away.
local LONGEST = 60000
local KEPT = 600000

local function pass_over(model, length)
  redis.call("HSET", key.down(model), field.down_since(), whole(now), field.down_for(), whole(length))
  redis.call("PEXPIRE", key.down(model), whole(length + KEPT))
end

-- How long it is still to be passed over. That is 0 once it is due for a trial, and nil if it is not down.
function health.down_for(model)
  local stored = redis.call("HMGET", key.down(model), field.down_since(), field.down_for())
  local since = tonumber(stored[1])
  if not since then
    return nil
  end
  return since > now and 0 or math.max(since + stored[2] - now, 0) -- The clock may have stepped back.
end

function health.begin_trial(model)
  pass_over(model, LONGEST)
end

-- Only a trial that fails makes the cooldown grow, since all the calls that were in flight fail together.
function health.mark_down(model, length, grows)
  local before = tonumber(redis.call("HGET", key.down(model), field.cooldown()) or 0)
  length = math.max(length, math.min(grows and 2 * before or before, LONGEST))
  redis.call("HSET", key.down(model), field.cooldown(), whole(length))
  pass_over(model, length)
end

function health.mark_up(model)
  redis.call("DEL", key.down(model))
end

return health
