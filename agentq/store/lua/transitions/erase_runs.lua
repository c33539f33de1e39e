-- Removes runs, ended or not, with their child runs. Nobody is told of their end, and no hook runs.
local deletion = require("deletion")
local records = require("records")
local runs = require("runs")

return function(run_ids)
  for _, id in ipairs(run_ids) do
    local run = records.load_run(id)
    if run and not (run.parent and records.load_run(run.parent)) then
      runs.cancel(run, "The run was erased.")
      deletion.delete(id)
    end
  end
end
