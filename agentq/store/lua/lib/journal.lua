-- A step's journal: for each slot, what the step asked for and what it got.
local chores = require("chores")
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field
local journal = {}

local SHORT, PAGE, PAGE_BYTES = 100, 1000, 1000000

-- One JSON document for each slot from `start` on, or "null" where a slot is empty.
function journal.page(run, step, start, most)
  local entries, bytes = {}, 0
  for slot = start, math.min(step.slots or 0, start + (most or PAGE)) - 1 do
    table.insert(entries, records.get(run, field.slot(step.id, slot)) or "null")
    bytes = bytes + #entries[#entries]
    if bytes > PAGE_BYTES then
      break
    end
  end
  return entries
end

-- A short journal comes with its step's claim. A worker reads any other through `read_journal`.
function journal.read(run, step)
  return (step.slots or 0) <= SHORT and journal.page(run, step, 0) or {}
end

function journal.write(run, step, slot, asked, value)
  if redis.call("HSET", key.run(run.id), field.slot(step.id, slot), '["' .. asked .. '",' .. value .. "]") == 0 then
    step.readers = nil -- What workers have kept of it is out of date.
  end
  step.slots = math.max(step.slots or 0, slot + 1)
  step.held, step.code_before, step.added_version = nil, nil, nil -- Its code fits. See `deploys`.
  records.touch(run, step)
end

-- Removes the last page of so many slots, and leaves the rest as a chore.
-- Only a dispatcher uses its slots again, and it never has more than a page.
function journal.forget(run_id, step_id, slots)
  local names, rest = {}, math.max(slots - math.max(PAGE, schema.FAN_OUT), 0)
  for slot = rest, slots - 1 do
    table.insert(names, field.slot(step_id, slot))
  end
  redis.call("HDEL", key.run(run_id), unpack(names))
  chores.spend(#names / 20)
  if rest > 0 then
    chores.leave("forget", run_id, step_id, rest)
  end
end

function journal.clear(run, step)
  if (step.slots or 0) > 0 then
    journal.forget(run.id, step.id, step.slots)
  end
  step.slots, step.readers = nil, nil
end

return journal
