-- A step's journal: for each slot, what the step asked for and what it got.
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field
local journal = {}

-- One JSON document for each slot, or "null" where a slot is empty.
function journal.read(run, step)
  local entries = {}
  for slot = 0, (step.slots or 0) - 1 do
    entries[slot + 1] = records.get(run, field.slot(step.id, slot)) or "null"
  end
  return entries
end

function journal.write(run, step, slot, asked, value)
  records.put(run, field.slot(step.id, slot), '["' .. asked .. '",' .. value .. "]")
  step.slots = math.max(step.slots or 0, slot + 1)
  records.touch(run, step)
end

function journal.clear(run, step)
  for slot = 0, (step.slots or 0) - 1 do
    redis.call("HDEL", key.run(run.id), field.slot(step.id, slot))
  end
  step.slots = nil
end

return journal
