-- A gate is a limit that time opens, where no step's end will. One step of its line keeps a timer for all, and at each
-- ring the gate gets an allowance that the steps at the front use up.
--   model  a model's rate limit and pause. The allowance is a time, which each call's cost is taken from.
--          Calls that have another model to go to stand in a line of their own, which all leave if this one fails.
--   trial  a cause that only a worker can find gone, such as code that does not fit. The allowance is a number of steps.
local health = require("health")
local numbers = require("numbers")
local rates = require("rates")
local schema = require("schema")

local key, field, now = schema.key, schema.field, numbers.now
local gates = {}

-- A line uses only this much of the second's worth of calls that can go out at once. The rest is for newcomers.
local LINE_BURST = 700
local SOONEST, LATEST = 250, 1000
-- Each step that is tried and does not come back earns this many more tries.
local GROWTH, MOST_TRIED = 16, 1000
local KEPT = 10000
local ENOUGH_FOR_ALL = 1e15

-- Also gives whether its steps have another to go to.
local function model_of(id)
  local one_of_several = string.match(id, "^model:(.*) or another$")
  return one_of_several or string.match(id, "^model:(.*)$"), one_of_several ~= nil
end

local function add(id, name, amount)
  redis.call("HINCRBYFLOAT", key.gate(id), name, amount)
  redis.call("PEXPIRE", key.gate(id), numbers.whole(KEPT))
end

local function allow(id, allowance)
  redis.call("DEL", key.gate(id))
  add(id, field.allowance(), allowance)
end

function gates.is_open(id)
  return tonumber(redis.call("HGET", key.gate(id), field.allowance()) or 0) > 0
end

function gates.close(id)
  allow(id, 0)
end

function gates.next_ring(id)
  local model = model_of(id)
  if not model then
    -- Workers take messages in turn, so at a fixed interval a step would keep meeting the same one.
    return now + 500 + tonumber(string.sub(redis.sha1hex(now), 1, 4), 16) % 1500
  end
  local wait = math.max(rates.paused_for(model), select(2, rates.debts(model)) - LINE_BURST)
  return now + math.ceil(math.min(math.max(wait, SOONEST), LATEST))
end

function gates.ring(id)
  local model, has_choice = model_of(id)
  if not model then
    local gone_on = math.max(tonumber(redis.call("HGET", key.gate(id), field.gone_on()) or 0), 0)
    allow(id, math.min(1 + GROWTH * gone_on, MOST_TRIED))
  elseif has_choice and (rates.paused_for(model) > 0 or (health.down_for(model) or 0) > 0) then
    allow(id, ENOUGH_FOR_ALL)
  elseif rates.paused_for(model) > 0 then
    gates.close(id)
  else
    allow(id, LINE_BURST - select(2, rates.debts(model)))
  end
end

function gates.pass(step)
  if model_of(step.gate) then
    add(step.gate, field.allowance(), 0 - (step.cost or 0))
  else
    add(step.gate, field.allowance(), -1)
    add(step.gate, field.gone_on(), 1)
  end
  step.passed, step.gate = step.gate, nil
end

function gates.count_return(id)
  add(id, field.gone_on(), -1)
end

return gates
