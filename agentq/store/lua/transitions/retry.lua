-- Takes a failed run up again where it stopped.
local events = require("events")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")
local threads = require("threads")

local key = schema.key

local function revive(run)
  redis.call("ZREM", key.expiring(), retention.expiring_entry(run))
  retention.keep(retention.run_keys(run))
  run.ended, run.error = nil, nil
  if run.deadline and run.deadline <= numbers.now then
    run.deadline = nil
  end
  runs.set_status(run, run.started and "running" or "queued")
  runs.keep_open(run)
  events.emit(run, "run_retried")
  for _, step in ipairs(records.all_steps(run)) do
    if step.state == "stopped" then
      events.discard_text(run, step)
      step.lost, step.failures, step.setbacks, step.overdue, step.resumed = nil, nil, nil, nil, nil
      if step.kind == "run" then
        steps.move(run, step, "blocked")
        revive(records.load_run(step.child))
      elseif step.kind == "sleep" then
        steps.wait(run, step, step.due, "sleep", "a sleep")
      elseif step.kind == "ask" then
        steps.wait(run, step, step.due, "person", "an answer to " .. step.ask)
      elseif not run.started then
        runs.begin(run)
      else
        step.attempt = (step.attempt or 1) + 1
        steps.wake(run, step)
      end
    end
  end
end

local function thread_has_moved(run)
  return redis.call("LLEN", key.thread_line(run.space)) > 0 or (run.started and threads.head(run.space) ~= run.head)
end

return function(run_id, max_steps)
  local run = records.load_run(run_id)
  if not run then
    return "unknown"
  elseif run.status ~= "failed" then
    return "not_failed"
  elseif run.parent then
    return "child"
  elseif not records.load_step(run, records.ROOT) or (run.in_thread and threads.is_evicted(run.space)) then
    return "evicted"
  elseif run.in_thread and thread_has_moved(run) then
    return "thread_moved"
  end
  if run.in_thread then
    redis.call("RPUSH", key.thread_line(run.space), run.id)
  end
  run.max_steps = max_steps or run.max_steps
  revive(run)
  return "retried"
end
