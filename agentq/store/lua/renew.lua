-- Extends the leases whose tokens still count. Lists the tokens that do not, and those past their deadline.
local lease_time = args.lease

local void, overdue = {}, {}
for token, at in pairs(args.leased) do
  local run, step = find_step(at)
  if not step or step.token ~= token then
    void[token] = true
  elseif step.timeout and now > step.claimed + step.timeout + lease_time then
    -- A task ends its own step at the deadline. This one could not, so its lease is left to run out.
    overdue[token], step.overdue = true, true
    touch(run, step)
  else
    lease(run, step, now + lease_time)
  end
end
return {void = void, overdue = overdue}
