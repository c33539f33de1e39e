-- Cancels runs and their child runs. Gives the status of each afterwards, or false where there is no such run.
local ids, reason = args.runs, args.reason

local statuses = {}
for i, id in ipairs(ids) do
  local run = load_run(id)
  if run then end_run(run, 'cancelled', {code = 'cancelled', message = reason}) end
  statuses[i] = run and run.status or false
end
return statuses
