-- Removes an ended run and its child runs.
local records = require("records")
local retention = require("retention")
local schema = require("schema")
local steps = require("steps")

local key = schema.key
local deletion = {}

local function remove(run)
  for _, id in ipairs(redis.call("ZRANGE", key.index(schema.index.parent(run.id)), 0, -1)) do
    local child_run = records.load_run(id)
    if child_run then
      remove(child_run)
    end
  end
  for _, step in ipairs(records.all_steps(run)) do
    steps.drop(run, step)
  end
  for index in string.gmatch(schema.index.status(run.status) .. " " .. run.indexes, "%S+") do
    redis.call("ZREM", key.index(index), run.id)
  end
  redis.call("ZREM", key.expiring(), retention.expiring_entry(run))
  if run.batch and redis.call("EXISTS", key.batch(run.batch)) == 1 then
    redis.call("HINCRBY", key.batch(run.batch), schema.field.count(run.status), -1)
  end
  redis.call("UNLINK", unpack(retention.run_keys(run)))
  records.forget_run(run)
end

function deletion.delete(id)
  local run = records.load_run(id)
  if run and not records.has_ended(run) then
    return "unfinished"
  elseif run and run.parent and records.load_run(run.parent) then
    return "child"
  elseif run then
    remove(run)
  end
  return "deleted"
end

return deletion
