-- Raises the caps of the budgets of a run or a batch, which lets the steps in their lines go on.
local limits = require("limits")
local numbers = require("numbers")
local schema = require("schema")

local key, field = schema.key, schema.field

local function raise(budget, amounts, id)
  local limit, raised = key.limit(budget), false
  -- A call that is sent again after a lost reply has the same id.
  local repeated = redis.call("HGET", limit, field.last_top_up()) == id
  for measure, amount in pairs(amounts) do
    local cap = redis.call("HGET", limit, field.cap(measure))
    if cap and not repeated then
      redis.call("HSET", limit, field.cap(measure), numbers.whole(cap + amount), field.last_top_up(), id)
    end
    if cap then
      raised, limits.freed[budget] = true, true
    end
  end
  return raised
end

return function(budgets, amounts, id)
  -- Of several budgets, those with no room are meant.
  local full, raised = {}, false
  for _, budget in ipairs(budgets) do
    if not limits.has_room(budget) then
      table.insert(full, budget)
    end
  end
  for _, budget in ipairs(full[1] and full or budgets) do
    raised = raise(budget, amounts, id) or raised
  end
  return raised
end
