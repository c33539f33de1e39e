-- Gives a step back, to be tried again after a delay, once its budget has room, or in its turn at a gate.
local commits = require("commits")
local deploys = require("deploys")
local events = require("events")
local gates = require("gates")
local limits = require("limits")
local numbers = require("numbers")
local rates = require("rates")
local schema = require("schema")
local steps = require("steps")

local function wait_at_gate(run, step, gate, cost, delay, code, reason)
  local has_returned, is_trial = step.passed == gate, limits.kind_of(gate) == "trial"
  if is_trial and has_returned then
    gates.count_return(gate)
  elseif not is_trial and delay > 0 then
    gates.close(gate)
  end
  steps.wait(run, step, nil, code, reason)
  step.gate, step.cost = gate, cost
  -- A call that was woken too soon keeps its turn. After a trial, the others have theirs.
  steps.join_group(run, step, gate, has_returned and not is_trial and 0 or nil)
end

return function(commit, texts, delay, code, reason, tally, wants, pause_model, resumed, gate, cost)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  if commit.progress then
    commits.apply(run, step, commit.progress, texts)
  end
  events.discard_text(run, step)

  if tally then
    events.emit(run, "step_retried", step, { code = code, reason = reason, delay = delay / 1000 })
    events.count(run, "retries")
    step[tally], step.attempt, step.resumed = (step[tally] or 0) + 1, (step.attempt or 1) + 1, nil
  else
    if (delay > 0 or gate) and reason ~= step.last_wait and step.id ~= schema.ARCHIVE_STEP then
      events.emit(run, "step_waiting", step, { code = code, reason = reason })
    end
    step.last_wait, step.resumed = reason, resumed or step.resumed
  end
  if step.kind == "dispatch" then
    step.lost = nil
  end
  step.held = code == "misfit" or nil
  if step.held then
    deploys.withdraw(run, step)
  end
  if pause_model then
    rates.pause(pause_model, delay)
  end

  step.wants, step.overdue = wants, nil
  if gate then
    wait_at_gate(run, step, gate, cost, delay, code, reason)
  else
    steps.wait(run, step, numbers.now + delay, code, reason)
    if delay == 0 then
      steps.wake(run, step)
    end
  end
  return true
end
