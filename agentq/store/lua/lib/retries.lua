-- Takes an ended run up again where it stopped, with the child runs that were cancelled with it.
local archiving = require("archiving")
local batches = require("batches")
local chores = require("chores")
local end_hooks = require("end_hooks")
local events = require("events")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")

local retries = {}

-- A large run is closed in pages, so a child run may have been missed, or have ended by itself meanwhile.
local function revive_child(run, step)
  local child_run = records.load_run(step.child)
  if not child_run then
    runs.fail_as_evicted(run, "A child run of this run")
  elseif step.state == "blocked" and not records.has_ended(child_run) then
    return false
  else
    steps.move(run, step, "blocked")
    if child_run.status == "cancelled" then
      retries.revive(child_run)
    elseif records.has_ended(child_run) then
      runs.tell_parent(child_run, records.get(child_run, schema.field.output()))
    end
  end
  return true
end

local function revive_step(run, step)
  if records.has_ended(run) then
    return false
  elseif step.kind == "run" then
    return revive_child(run, step)
  elseif step.map then
    chores.leave("map", run.id, step.id)
    return false
  elseif step.state ~= "stopped" then
    return false
  end
  events.discard_text(run, step)
  step.lost, step.failures, step.setbacks, step.overdue, step.resumed = nil, nil, nil, nil, nil
  if step.kind == "sleep" then
    steps.wait(run, step, step.due, "sleep", "a sleep")
  elseif step.kind == "ask" then
    steps.wait(run, step, step.due, "person", "an answer to " .. step.ask)
  elseif not run.started then
    runs.begin(run)
  else
    step.attempt = (step.attempt or 1) + 1
    steps.wake(run, step)
  end
  return true
end

function retries.revive_steps(run)
  -- An `on_end` hook that ran beside the retry would free what that uses. The hook's end takes this up again.
  if not run.reviving or run.end_hooks or records.has_ended(run) then
    return
  elseif records.walk_steps(run, run.reviving, revive_step) then
    run.reviving = nil
  else
    chores.leave("revive", run.id)
  end
  records.touch(run)
end

function retries.revive(run, by)
  chores.spend(runs.EFFORT)
  redis.call("ZREM", schema.key.expiring(), retention.expiring_entry(run))
  retention.keep(retention.run_keys(run))
  if run.revision then
    archiving.reopen(run)
  end
  run.ended, run.error, run.closing, run.reviving = nil, nil, nil, {}
  if run.deadline and run.deadline <= numbers.now then
    run.deadline = nil
  end
  runs.set_status(run, run.started and "running" or "queued")
  runs.keep_open(run)
  if run.batch then
    batches.keep_listed(run.batch)
  end
  if run.end_hook_timeout then
    end_hooks.owe(run)
  end
  events.emit(run, "run_retried", nil, { by = by })
  retries.revive_steps(run)
end

return retries
