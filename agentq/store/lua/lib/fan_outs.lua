-- Starts a wide fan-out in pages. Each page after the first is set aside in the run, as a chore.
local chores = require("chores")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local key, field = schema.key, schema.field
local fan_outs = {}

-- More than a chord takes, so the calls that form one are all on the first page.
local PAGE = 200

-- Takes NewSteps, and gives those that are to start now.
function fan_outs.first_page(run, step, children, ending)
  for first = PAGE + 1, #children, PAGE do
    local page = { unpack(children, first, math.min(first + PAGE - 1, #children)) }
    records.put(run, field.unstarted(step.id, first), cjson.encode({ children = page, ending = ending }))
    chores.leave("start", run.id, step.id, first)
  end
  return { unpack(children, 1, math.min(PAGE, #children)) }
end

function fan_outs.start_page(run_id, step_id, first)
  local run = records.load_run(run_id)
  local page = run and records.get(run, field.unstarted(step_id, first))
  if not page then
    return
  end
  redis.call("HDEL", key.run(run.id), field.unstarted(step_id, first))
  if not records.load_step(run, step_id) then -- Its run has ended for good.
    return
  end
  page = cjson.decode(page)
  for _, new in ipairs(page.children) do
    local child = new.step
    child.parent = step_id
    records.put(run, field.step_input(child.id), new.input .. page.ending)
    if records.has_ended(run) then
      steps.move(run, child, "stopped")
    else
      steps.wake(run, child)
    end
  end
  chores.spend_all()
end

return fan_outs
