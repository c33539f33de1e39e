-- Stops a run and its child runs from starting steps. See `pauses`.
local events = require("events")
local formats = require("formats")
local records = require("records")
local wait_index = require("wait_index")

return function(run_id, by)
  local run = records.load_run(run_id)
  if not run then
    return "unknown"
  elseif records.has_ended(run) then
    return "ended"
  elseif not run.paused then
    formats.raise(run) -- Version 0.1 would go on with it.
    run.paused = string.format("a resume: the run %s was paused%s", run.id, by and " by " .. by or "")
    records.touch(run)
    wait_index.add_pause(run)
    events.emit(run, "run_paused", nil, { by = by })
  end
  return "paused"
end
