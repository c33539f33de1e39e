-- Lets a paused run go on.
local events = require("events")
local pauses = require("pauses")
local records = require("records")
local wait_index = require("wait_index")

return function(run_id, by)
  local run = records.load_run(run_id)
  if run and run.paused then
    run.paused = nil
    records.touch(run)
    wait_index.remove_pause(run)
    events.emit(run, "run_resumed", nil, { by = by })
    pauses.wake_steps(run)
  end
end
