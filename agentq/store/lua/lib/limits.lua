-- A limit has a cap on one or more measures. There is room in it while what was spent and what steps have reserved
-- stay under every cap, so it is passed by one step's amount at most.
local numbers = require("numbers")
local receivers = require("receivers")
local schema = require("schema")

local key, field, whole = schema.key, schema.field, numbers.whole
local limits = {
  freed = {}, -- The limits whose line may now move.
  ONE_STEP = { steps = 1 },
}

-- Places in these are given by `lines`, and never reserved on the way to a worker.
local LED = { group = true, model = true, trial = true }
local NONE = {}

-- As this script has read or written them, by limit. Nothing else may write these two fields.
local step_caps, steps_reserved = {}, {}

function limits.kind_of(id)
  return string.match(id, "^%a+")
end

function limits.is_led(id)
  return LED[limits.kind_of(id)]
end

local function load_steps(id)
  if not steps_reserved[id] then
    local stored = redis.call("HMGET", key.limit(id), field.cap("steps"), field.reserved("steps"))
    step_caps[id], steps_reserved[id] = tonumber(stored[1]), tonumber(stored[2]) or 0
  end
end

function limits.steps_in(id)
  load_steps(id)
  return steps_reserved[id]
end

function limits.cap_on_steps(id)
  load_steps(id)
  return step_caps[id]
end

function limits.set_cap_on_steps(id, cap)
  if limits.cap_on_steps(id) ~= cap then
    redis.call("HSET", key.limit(id), field.cap("steps"), whole(cap))
    step_caps[id] = cap
  end
end

-- Unlike a budget that is only reserved by calls in flight, one that is spent needs a top-up.
function limits.is_spent(id)
  for _, measure in ipairs(schema.BUDGET_MEASURES) do
    local cap, spent = unpack(redis.call("HMGET", key.limit(id), field.cap(measure), field.spent(measure)))
    if cap and tonumber(spent or 0) >= tonumber(cap) then
      return true
    end
  end
  return false
end

function limits.fails_its_steps(id)
  return redis.call("HEXISTS", key.limit(id), field.cap(schema.FAILS_WHEN_SPENT)) == 1 and limits.is_spent(id)
end

function limits.has_room(id)
  if limits.kind_of(id) ~= "budget" then
    return limits.steps_in(id) < (step_caps[id] or math.huge)
  end
  for _, measure in ipairs(schema.BUDGET_MEASURES) do
    local cap, spent, reserved =
      unpack(redis.call("HMGET", key.limit(id), field.cap(measure), field.spent(measure), field.reserved(measure)))
    if cap and (spent or 0) + (reserved or 0) >= tonumber(cap) then
      return limits.fails_its_steps(id) -- If so, those in its line go on to a worker, where they fail.
    end
  end
  return true
end

-- The first of `wants` (amounts by limit) that `blocks`. Of a limit and one that extends its id, that is the latter.
function limits.find(wants, blocks)
  local found
  for id in pairs(wants) do
    if (not found or id > found) and blocks(id) then
      found = id
    end
  end
  return found
end

local function is_full(id)
  return not limits.has_room(id)
end

function limits.find_full(wants)
  return limits.find(wants, is_full)
end

local function add_reserved(id, amounts, is_given_back)
  for measure, amount in pairs(amounts) do
    local change = is_given_back and 0 - amount or amount
    local total = redis.call("HINCRBY", key.limit(id), field.reserved(measure), whole(change))
    if measure == "steps" and steps_reserved[id] then
      steps_reserved[id] = total
    end
  end
end

-- The step's record lists what it has reserved, so whichever code next moves the step gives it back.
function limits.reserve(step, wants)
  for id, amounts in pairs(wants) do
    add_reserved(id, amounts, false)
    step.holds = step.holds or {}
    step.holds[id] = amounts
  end
end

function limits.release(step, id)
  local amounts = step.holds and step.holds[id]
  if amounts then
    add_reserved(id, amounts, true)
    step.holds[id], limits.freed[id] = nil, true
  end
end

function limits.release_all(step)
  for id in pairs(step.holds or NONE) do
    limits.release(step, id)
  end
  step.holds = nil
end

-- The limit of this kind in which the step has reserved a place.
function limits.reserved_by(step, kind)
  return limits.find(step.holds or NONE, function(id)
    return limits.kind_of(id) == kind
  end)
end

function limits.budget_wants(run, amounts)
  local wants = {}
  for id in pairs(amounts and run.budgets or NONE) do
    wants[id] = amounts
  end
  return wants
end

-- The concurrency caps that count this step.
function limits.caps_of(run, step)
  local shared = step.receiver and receivers.caps(step) or step.kind ~= "notice" and run.caps
  if not (shared or step.caps) then
    return NONE
  end
  local found = {}
  for _, caps in ipairs({ shared or NONE, step.caps or NONE }) do
    for id, cap in pairs(caps) do
      found[id] = not limits.is_led(id) and cap or nil
    end
  end
  return found
end

-- What a step needs before it is sent, so that a capped step waits in a line and not in front of other work.
function limits.wants_of(run, step)
  local wants = limits.budget_wants(run, step.wants)
  for id, cap in pairs(limits.caps_of(run, step)) do
    limits.set_cap_on_steps(id, cap)
    wants[id], limits.freed[id] = limits.ONE_STEP, true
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

-- For a limit with no line. Any but a budget is stored only while it is in use.
function limits.drop_if_idle(id)
  if limits.kind_of(id) ~= "budget" and limits.steps_in(id) <= 0 then
    redis.call("DEL", key.limit(id))
    step_caps[id], steps_reserved[id] = nil, 0
  end
end

return limits
