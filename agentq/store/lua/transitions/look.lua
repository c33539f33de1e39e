-- The dispatcher's read. Dispatchers that look at the same state share one token, and the first commit voids it.
local claims = require("claims")
local end_hooks = require("end_hooks")
local formats = require("formats")
local notices = require("notices")
local pauses = require("pauses")
local records = require("records")
local schema = require("schema")
local steps = require("steps")
local windows = require("windows")

return function(run_id, step_id, token, worker, lease, traced, end_hook_timeouts)
  local run, step = claims.find(run_id, step_id)
  if step and step.state == "blocked" and not step.loose then
    step.loose = true -- A chord's body that came early will not come again.
    records.touch(run, step)
  end
  if not step or step.state ~= "queued" then
    return nil
  end
  if step.kind ~= "dispatch" then
    steps.send(run, step) -- This is the body of a chord that a node began.
    return nil
  end

  if step.token then
    step.lost = (step.lost or 0) + 1
  end
  if pauses.sets_aside(run, step) or claims.sets_suspect_aside(run, step, worker, lease) then
    return nil
  end
  if traced and not run.started then
    notices.add_target(run, '{"kind":"trace"}') -- The run's span is sent as a notice, however the run ends.
    records.touch(run)
  end
  -- The run is older than its agent's hook, or came from a client of version 0.1.
  if end_hook_timeouts and end_hook_timeouts[run.agent] and not run.end_hook_timeout then
    formats.raise(run)
    run.end_hook_timeout = end_hook_timeouts[run.agent]
    end_hooks.owe(run)
    records.touch(run)
  end
  windows.leave(step)
  step.token, step.worker = step.token or token, worker
  records.touch_step(run, step)
  local found = claims.describe(run, step, not run.started)
  if not run.started then
    found.run_input = records.get(run, schema.field.input())
    found.input_notes = records.get(run, schema.field.input_notes())
  end
  return found
end
