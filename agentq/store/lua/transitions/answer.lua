-- Answers a pending approval, question or interrupt. Only the first answer counts.
local events = require("events")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")

local field = schema.field

return function(run_id, id, value, digest, texts)
  local top = records.load_run(run_id)
  local address = top and records.get(top, field.ask(id))
  if not address then
    return "unknown"
  end
  local run, step = records.find_step(address)
  if run and not step then
    runs.fail_if_evicted(run)
  end
  if not step or step.state ~= "waiting" or step.ask ~= id then
    return records.get(top, field.answered(id)) == digest and "answered" or "closed"
  end

  records.save_texts(run, texts)
  records.put(top, field.answered(id), digest)
  events.emit(top, "answered", top == run and step or nil, { id = id })
  if string.match(step.asked, "^approval ") then
    -- An approval is of the values that were shown, which a deploy may change before the call runs.
    value = '{"question":' .. records.get(run, field.step_input(step.id)) .. "," .. string.sub(value, 2)
  end
  steps.complete(run, step, value)
  records.touch(top)
  return "answered"
end
