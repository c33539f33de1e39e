-- Extends the leases whose tokens still count. Lists the tokens that do not, and those past their deadline.
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local now = numbers.now

-- The time since the last renewal does not count if it is so long that the clock may have stepped.
local function is_overdue(run, step, address, lease)
  local deadline = step.timeout and step.claimed + step.timeout + lease
  if not deadline or now <= deadline then
    return false
  end
  local lapse = now - (redis.call("ZSCORE", schema.key.leases(), address) or now)
  if step.overdue or lapse <= lease then
    return true
  end
  step.claimed = step.claimed + lapse
  records.touch(run, step)
  return false
end

return function(addresses, lease)
  local void, overdue = {}, {}
  for token, address in pairs(addresses) do
    local run, step = records.find_step(address)
    if not step or step.token ~= token then
      table.insert(void, token)
    elseif is_overdue(run, step, address, lease) then
      -- A task ends its own step at the deadline. This one could not, so its lease is left to run out.
      table.insert(overdue, token)
      step.overdue = true
      records.touch(run, step)
    else
      steps.lease(run, step, now + lease)
    end
  end
  return { void = void, overdue = overdue }
end
