-- Gives a step back, to be tried again after a delay or once its budget has room.
local commits = require("commits")
local events = require("events")
local numbers = require("numbers")
local schema = require("schema")
local steps = require("steps")

local key = schema.key

return function(commit, texts, delay, code, reason, tally, wants, pause_model, resumed)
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
    if delay > 0 and reason ~= step.last_wait then
      events.emit(run, "step_waiting", step, { code = code, reason = reason })
    end
    step.last_wait, step.resumed = reason, resumed or step.resumed
  end
  if step.kind == "dispatch" then
    step.lost = nil
  end
  if pause_model and delay > 0 and redis.call("PTTL", key.pause(pause_model)) < delay then
    redis.call("SET", key.pause(pause_model), 1, "PX", numbers.whole(delay))
  end

  step.wants, step.overdue = wants, nil
  steps.wait(run, step, numbers.now + delay, code, reason)
  if delay == 0 then
    step.wait_code = nil -- If it must join a line, that is a new wait, with an event of its own.
    steps.wake(run, step)
  end
  return true
end
