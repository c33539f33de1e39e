-- Extends the leases whose tokens still count. Lists the tokens that do not, and those past their deadline.
local numbers = require("numbers")
local records = require("records")
local steps = require("steps")

local now = numbers.now

return function(addresses, lease)
  local void, overdue = {}, {}
  for token, address in pairs(addresses) do
    local run, step = records.find_step(address)
    if not step or step.token ~= token then
      table.insert(void, token)
    elseif step.timeout and now > step.claimed + step.timeout + lease then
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
