-- Budgets and concurrency caps. A limit has a cap on one or more measures. There is room in it while what was spent
-- and what steps have reserved stay under every cap, so it is passed by one step's amount at most.
local numbers = require("numbers")
local receivers = require("receivers")
local schema = require("schema")

local key, field, whole = schema.key, schema.field, numbers.whole
local limits = {
  freed = {}, -- The limits whose line may now move.
}

function limits.has_room(id)
  for _, measure in ipairs(schema.MEASURES) do
    local cap, spent, reserved =
      unpack(redis.call("HMGET", key.limit(id), field.cap(measure), field.spent(measure), field.reserved(measure)))
    if cap and (spent or 0) + (reserved or 0) >= tonumber(cap) then
      return false
    end
  end
  return true
end

function limits.release(step, id)
  local amounts = step.holds and step.holds[id]
  if amounts then
    for measure, amount in pairs(amounts) do
      redis.call("HINCRBY", key.limit(id), field.reserved(measure), whole(0 - amount))
    end
    step.holds[id], limits.freed[id] = nil, true
  end
end

function limits.release_all(step)
  for id in pairs(step.holds or {}) do
    limits.release(step, id)
  end
  step.holds = nil
end

-- Reserves all of `wants` (amounts by limit) or none. Gives the limit that has no room, if any.
function limits.reserve(step, wants)
  local full
  for id in pairs(wants) do
    -- Of a limit and one that extends its id, the latter is the narrower.
    if (not full or id > full) and not limits.has_room(id) then
      full = id
    end
  end
  if full then
    return full
  end
  for id, amounts in pairs(wants) do
    for measure, amount in pairs(amounts) do
      redis.call("HINCRBY", key.limit(id), field.reserved(measure), whole(amount))
    end
    step.holds = step.holds or {}
    step.holds[id] = amounts
  end
end

function limits.budget_wants(run, amounts)
  local wants = {}
  for id in pairs(amounts and run.budgets or {}) do
    wants[id] = amounts
  end
  return wants
end

-- What a step needs before it is sent, so that a capped step waits in a line and not in front of other work.
function limits.wants_of(run, step)
  local wants = limits.budget_wants(run, step.wants)
  local shared = step.receiver and receivers.caps(step) or step.kind ~= "notice" and run.caps
  for _, caps in ipairs({ shared or {}, step.caps or {} }) do
    for id, cap in pairs(caps) do
      redis.call("HSET", key.limit(id), field.cap("steps"), whole(cap))
      wants[id], limits.freed[id] = { steps = 1 }, true
    end
  end
  return wants
end

function limits.open_budget(id, caps)
  for measure, cap in pairs(caps) do
    redis.call("HSETNX", key.limit(id), field.cap(measure), whole(cap))
  end
end

function limits.is_open_budget(id)
  local caps = redis.call("HMGET", key.limit(id), field.cap("tokens"), field.cap("microdollars"))
  return caps[1] or caps[2]
end

-- A concurrency cap is stored only while it is in use.
function limits.drop_if_idle(id)
  local cap, reserved = unpack(redis.call("HMGET", key.limit(id), field.cap("steps"), field.reserved("steps")))
  if cap and (reserved or "0") == "0" then
    redis.call("DEL", key.limit(id))
    redis.call("SREM", key.windows(), id)
  end
end

return limits
