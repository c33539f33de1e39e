-- Gives a queued node, tool call or notice to one worker, under a lease. This voids any earlier token.
local billing = require("billing")
local claims = require("claims")
local deploys = require("deploys")
local events = require("events")
local numbers = require("numbers")
local pauses = require("pauses")
local records = require("records")
local steps = require("steps")
local windows = require("windows")

local function take_over(run, step)
  if step.open_bill then
    billing.charge(run, step, step.open_bill)
  end
  events.discard_text(run, step)
  local why = step.overdue and { code = "overdue", reason = "it passed its deadline" }
    or { code = "worker_lost", reason = "its worker was lost" }
  events.emit(run, "step_retried", step, why)
  events.count(run, "takeovers")
  step.token, step.resumed = nil, nil
  step.lost, step.attempt = (step.lost or 0) + 1, (step.attempt or 1) + 1
end

return function(run_id, step_id, token, worker, lease, versions)
  local run, step = claims.find(run_id, step_id)
  if not step or step.kind == "dispatch" then
    return nil
  end
  if step.token ~= token then -- Otherwise this claim is sent again, after a lost reply.
    if step.state ~= "queued" then
      return nil
    end
    if step.token then
      take_over(run, step)
    end
    if pauses.sets_aside(run, step) or claims.sets_suspect_aside(run, step, worker, lease) then
      return nil
    end
    step.token, step.worker, step.claimed, step.commits = token, worker, numbers.now, nil
    deploys.enter(run, step, versions[run.agent])
  end
  windows.leave(step)
  steps.lease(run, step, numbers.now + lease)
  records.touch_step(run, step)
  return claims.describe(run, step, step.kind == "node")
end
