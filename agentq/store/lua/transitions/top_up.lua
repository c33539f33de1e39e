-- Raises the caps of the budgets of a run or a batch, which lets the steps in their lines go on.
local events = require("events")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field

-- Gives whether the budget has a cap in one of these measures, and whether this call is the one that raised it.
local function raise(budget, amounts, id, by)
  local limit, raised = key.limit(budget), false
  -- A call that is sent again after a lost reply has the same id.
  local repeated = redis.call("HGET", limit, field.last_top_up()) == id
  for _, measure in ipairs(schema.BUDGET_MEASURES) do
    local amount = amounts[measure]
    local cap = amount and redis.call("HGET", limit, field.cap(measure))
    if cap and not repeated then
      redis.call("HSET", limit, field.cap(measure), numbers.whole(cap + amount), field.last_top_up(), id)
    end
    if cap then
      raised, limits.freed[budget] = true, true
    end
  end
  if raised and by then
    redis.call("HSET", limit, field.topped_up_by(by), numbers.whole(numbers.now))
  end
  return raised, raised and not repeated
end

return function(budgets, amounts, id, run_id, by)
  -- Of several budgets, those with no room are meant.
  local full, raised, is_new = {}, false, false
  for _, budget in ipairs(budgets) do
    if limits.is_spent(budget) or not limits.has_room(budget) then
      table.insert(full, budget)
    end
  end
  for _, budget in ipairs(full[1] and full or budgets) do
    local has_cap, was_raised = raise(budget, amounts, id, by)
    raised, is_new = raised or has_cap, is_new or was_raised
  end
  local run = is_new and run_id and records.load_run(run_id)
  if run and not records.has_ended(run) then
    local usd = amounts.microdollars and amounts.microdollars / 1e6
    events.emit(run, "topped_up", nil, { tokens = amounts.tokens, usd = usd, by = by })
  end
  return raised
end
