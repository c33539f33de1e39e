-- A paused run's steps, and those of the runs below it, are set aside as workers come to them, until it is resumed.
local chores = require("chores")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local key, field = schema.key, schema.field
local pauses = {}

local EFFORT = 3 -- Of sending a step on. See `chores`.

-- Gives true if the step must wait for a resume. The paused run lists it, so a resume need not search its tree.
function pauses.sets_aside(run, step)
  local paused_run = step.kind ~= "notice" and records.paused_over(run)
  if not paused_run then
    return false
  end
  paused_run.set_aside = (paused_run.set_aside or 0) + 1
  records.put(paused_run, field.set_aside(paused_run.set_aside), records.address(run, step))
  records.touch(paused_run)
  steps.wait(run, step, nil, "paused", paused_run.paused)
  return true
end

function pauses.wake_steps(paused_run)
  while (paused_run.set_aside or 0) > 0 and not paused_run.paused do
    if chores.must_pause() then
      return chores.leave("resume", paused_run.id)
    end
    local name = field.set_aside(paused_run.set_aside)
    local run, step = records.find_step(records.get(paused_run, name))
    if step and step.wait_code == "paused" and not records.has_ended(run) then
      steps.wake(run, step)
    end
    redis.call("HDEL", key.run(paused_run.id), name)
    paused_run.set_aside = paused_run.set_aside - 1
    records.touch(paused_run)
    chores.spend(EFFORT)
  end
end

return pauses
