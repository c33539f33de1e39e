-- Cancels runs and their child runs. Gives the status afterwards of each that exists.
local records = require("records")
local runs = require("runs")

return function(run_ids, reason, by)
  local statuses = {}
  for _, id in ipairs(run_ids) do
    local run = records.load_run(id)
    if run then
      -- A steer's message cannot be taken out of the run that it has joined.
      runs.cancel(not records.has_ended(run) and run.joined and records.load_run(run.joined) or run, reason, by)
      statuses[id] = run.status
    end
  end
  return statuses
end
