-- A run's `on_end` hooks are a notice, made each time that it ends. They are owed from its start, and while they are,
-- it and the runs above it keep their keys and secrets, and cannot be deleted.
local chores = require("chores")
local notices = require("notices")
local records = require("records")
local schema = require("schema")
local secrets = require("secrets")

local key, field = schema.key, schema.field
local end_hooks = {}

-- Gives the top of the tree.
local function count(run, change)
  local top
  while run do
    local owed = (run.owed_end_hooks or 0) + change
    run.owed_end_hooks = owed > 0 and owed or nil
    records.touch(run)
    top, run = run, run.parent and records.find_run(run.parent)
  end
  if top.in_thread and redis.call("HINCRBY", key.thread(top.space), field.owed_end_hooks(), change) <= 0 then
    redis.call("HDEL", key.thread(top.space), field.owed_end_hooks())
  end
  return top
end

function end_hooks.owe(run)
  count(run, 1)
end

-- For a steer, whose agent's code never runs once it has joined another run.
function end_hooks.waive(run)
  if run.end_hook_timeout then
    run.end_hook_timeout = nil
    count(run, -1)
  end
end

-- Comes before the run's steps are closed, since its root step has the storage that the hooks may read.
function end_hooks.start(run)
  local cursor = records.get(run, field.step_input(records.ROOT)) or "null"
  local result = records.get(run, field.slot(records.ROOT, 0)) or "null"
  local step = notices.add(run, '{"kind":"on_end"}', { status = run.status })
  step.name, step.timeout, step.is_end_hook = run.agent .. ".on_end", run.end_hook_timeout, true
  records.put(run, field.last_state(step.id), "[" .. cursor .. "," .. result .. "]")
  run.end_hooks = (run.end_hooks or 0) + 1
  return step
end

function end_hooks.finish(run, step)
  redis.call("HDEL", key.run(run.id), field.last_state(step.id))
  run.end_hooks = run.end_hooks > 1 and run.end_hooks - 1 or nil
  local top = count(run, -1)
  if records.has_ended(top) and not top.owed_end_hooks then
    secrets.drop(top)
  end
  if run.reviving then
    chores.leave("revive", run.id)
  end
end

return end_hooks
