-- A gate is a limit that time opens, where no step's end will. One step of its line keeps a timer for all, and at each
-- ring the gate gets an allowance that the steps at the front use up.
--   model  a model's rate limit and pause. The allowance is a time, which each call's cost is taken from.
--   trial  a cause that only a worker can find gone, such as code that does not fit. The allowance is a number of steps.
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

local function model_of(id)
  return string.match(id, "^model:(.*)$")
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
  local model = model_of(id)
  if not model then
    local gone_on = math.max(tonumber(redis.call("HGET", key.gate(id), field.gone_on()) or 0), 0)
    allow(id, math.min(1 + GROWTH * gone_on, MOST_TRIED))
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
