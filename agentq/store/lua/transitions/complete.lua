-- Stores the outcome of a tool call whose work ends elsewhere. Only the first counts, and it may come before the wait.
local events = require("events")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")

local field = schema.field

return function(run_id, step_id, secret, outcome, texts, by)
  local run = records.load_run(run_id)
  if not run or records.get(run, field.callback(step_id)) ~= secret then
    return "unknown"
  end
  local earlier = records.get(run, field.outcome(step_id))
  if earlier == outcome then
    return "completed"
  elseif earlier == "null" then
    return "timed_out"
  elseif earlier then
    return "other_outcome"
  end
  -- A run that can be retried still has the step, which then finds its outcome.
  local step = records.load_step(run, step_id)
  if not step then
    runs.fail_if_evicted(run)
  end
  if run.status == "cancelled" and not (step and records.top_of(run).status == "failed") then
    return "cancelled"
  elseif not step then
    return "ended"
  end

  records.save_texts(run, texts)
  records.put(run, field.outcome(step_id), outcome)
  if by then
    events.emit(run, "_completed", step, { by = by })
  end
  step.has_outcome = true
  records.touch(run, step)
  if step.state == "waiting" and step.deferral and step.wait_code == step.deferral.code then
    if not records.has_ended(run) then
      steps.wake(run, step)
    end
  end
  return "completed"
end
