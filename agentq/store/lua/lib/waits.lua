-- Says why a step stands in a line.
local events = require("events")
local limits = require("limits")
local records = require("records")
local windows = require("windows")

local waits = {}

local BY_LIMIT = {
  budget = { code = "budget", reason = "no room in the budget: it is spent, or reserved by calls in flight" },
  tenant = { code = "tenant_cap", reason = "the tenant's concurrency cap" },
  tool = { code = "tool_cap", reason = "the tool's concurrency cap" },
  batch = { code = "batch_window", reason = "the earlier items of its batch to start" },
  webhook = { code = "webhook_cap", reason = "other webhooks to be delivered" },
  window = { code = "worker", reason = "a free worker: its tenant's earlier steps go first" },
}
local untold = {}

-- Whether more workers are all that the line of this limit needs.
function waits.is_for_workers(id)
  local kind = limits.kind_of(id)
  return kind == "window" or kind == "batch"
end

-- A step at a gate keeps the reason that it was parked with.
function waits.explain(run, step, id)
  local why = BY_LIMIT[limits.kind_of(id)]
  if why == BY_LIMIT.window and windows.batch_of(run) and not run.started then
    why = BY_LIMIT.batch
  end
  if not why or step.wait_code == why.code then
    return
  end
  step.wait_code, step.reason = why.code, why.reason
  records.touch(run, step)
  if waits.is_for_workers(id) then
    run.last_in_line = step.id
  elseif run.started and step.kind ~= "notice" then
    table.insert(untold, { run = run, step = step, why = why })
  end
end

-- Many a step leaves its line in the script that put it there, so the events wait for the script's end.
function waits.announce()
  for _, wait in ipairs(untold) do
    if wait.step.wait_code == wait.why.code then
      events.emit(wait.run, "step_waiting", wait.step, wait.why)
      -- Whoever can top up a budget follows the top run.
      if wait.run.parent and wait.why.code == "budget" then
        events.emit(records.top_of(wait.run), "step_waiting", nil, wait.why)
      end
    end
  end
  untold = {}
end

return waits
