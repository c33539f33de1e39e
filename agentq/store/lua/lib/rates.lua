-- An endpoint's rate limit, and the pause that its provider may ask for.
local numbers = require("numbers")
local schema = require("schema")

local key, field, now, whole = schema.key, schema.field, numbers.now, numbers.whole
local rates = {}

local KEPT = 600000

-- For each measure, how far into the future the rate is used up. Gives the furthest too.
function rates.debts(model)
  local fields = { field.charged_at() }
  for place, measure in ipairs(schema.RATE_MEASURES) do
    fields[place + 1] = field.used_until(measure)
  end
  local stored = redis.call("HMGET", key.rate(model), unpack(fields))
  local from = math.max(tonumber(stored[1] or 0), now) -- The clock may have stepped back.
  local debts, furthest = {}, 0
  for place, measure in ipairs(schema.RATE_MEASURES) do
    debts[measure] = stored[place + 1] and math.max(stored[place + 1] - from, 0) or nil
    furthest = math.max(furthest, debts[measure] or 0)
  end
  if from > now then
    rates.charge(model, debts, {})
  end
  return debts, furthest
end

-- A cost is the time that the rate needs to make up for a call.
function rates.charge(model, debts, costs)
  local furthest = 0
  for _, measure in ipairs(schema.RATE_MEASURES) do
    if debts[measure] or costs[measure] then
      local debt = (debts[measure] or 0) + (costs[measure] or 0)
      redis.call("HSET", key.rate(model), field.used_until(measure), now + debt, field.charged_at(), whole(now))
      furthest = math.max(furthest, debt)
    end
  end
  redis.call("PEXPIRE", key.rate(model), whole(furthest + KEPT))
end

function rates.paused_for(model)
  local left = math.max(redis.call("PTTL", key.pause(model)), 0)
  -- More is left than it began with if the clock has stepped back. Version 0.1 stores a 1 in place of the length.
  local length = left > 0 and tonumber(redis.call("GET", key.pause(model))) or 1
  if length > 1 and left > length then
    redis.call("PEXPIRE", key.pause(model), whole(length))
    return length
  end
  return left
end

function rates.pause(model, length)
  if rates.paused_for(model) < length then
    redis.call("SET", key.pause(model), whole(length), "PX", whole(length))
  end
end

return rates
