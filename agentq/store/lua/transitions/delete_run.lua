-- Removes an ended run and its child runs.
local deletion = require("deletion")
local records = require("records")

return function(run_id)
  local run = records.load_run(run_id)
  if run and run.owed_end_hooks and records.has_ended(run) then
    return "ending"
  end
  return deletion.delete(run_id)
end
