-- Gives a deferred tool call its outcome, or has it wait until `complete` or its timer wakes it to ask again.
local commits = require("commits")
local events = require("events")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local field, now = schema.field, numbers.now

return function(commit, texts, wait)
  local run, step = commits.target(commit)
  if not run then
    return nil
  end
  commits.apply(run, step, commit.progress, texts)
  step.deferral = step.deferral or (wait and { code = wait.code, reason = wait.reason, due = now + wait.timeout })
  step.lost, step.overdue = nil, nil
  local outcome = records.get(run, field.outcome(step.id))
  if outcome then
    return { state = "settled", document = outcome }
  elseif not step.deferral then
    return nil
  elseif step.deferral.due <= now then
    records.put(run, field.outcome(step.id), "null")
    return { state = "settled", document = "null" }
  end
  steps.wait(run, step, step.deferral.due, step.deferral.code, step.deferral.reason)
  events.emit(run, "step_waiting", step, { code = step.deferral.code, reason = step.deferral.reason })
  return { state = "waiting" }
end
