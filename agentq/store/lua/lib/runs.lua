-- A run's beginning, status and end.
local events = require("events")
local limits = require("limits")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")
local steps = require("steps")
local threads = require("threads")

local key, field, now = schema.key, schema.field, numbers.now
local runs = {}

function runs.set_status(run, status)
  if run.status == status then
    return
  end
  if run.status then
    redis.call("ZREM", key.index(schema.index.status(run.status)), run.id)
  end
  redis.call("ZADD", key.index(schema.index.status(status)), run.sequence, run.id)
  if run.batch then
    if run.status then
      redis.call("HINCRBY", key.batch(run.batch), field.count(run.status), -1)
    end
    redis.call("HINCRBY", key.batch(run.batch), field.count(status), 1)
  end
  run.status = status
  records.touch(run)
end

-- The timer of a run's deadline has the address of a step that does not exist.
function runs.deadline_address(run)
  return run.id .. " deadline"
end

-- Makes the keys that an unfinished run shares last, and sets the timer of its deadline.
function runs.keep_open(run)
  if run.in_thread then
    retention.keep(retention.thread_keys(run.space))
  end
  if run.batch then
    retention.keep(retention.batch_keys(run.batch))
  end
  if run.deadline then
    redis.call("ZADD", key.timers(), run.deadline, runs.deadline_address(run))
  end
end

function runs.create(run, input, budget)
  run.format, run.created, run.active, run.visits = schema.FORMAT, now, 0, 0
  run.sequence = redis.call("INCR", key.sequence())
  records.add_run(run)
  records.put(run, field.input(), input)
  for index in string.gmatch(run.indexes, "%S+") do
    redis.call("ZADD", key.index(index), run.sequence, run.id)
  end
  if budget then
    local id = schema.limit.run_budget(run.id)
    limits.open_budget(id, budget)
    run.budgets = run.budgets or {}
    run.budgets[id] = true
  end
  runs.set_status(run, "queued")
  runs.keep_open(run)
  records.touch(run, {
    id = records.ROOT,
    kind = "dispatch",
    name = run.agent .. ".dispatch",
    queue = run.queue,
    priority = run.priority,
    state = "blocked",
  })
end

function runs.begin(run)
  if run.in_thread then
    run.head = threads.head(run.space)
  end
  local root = records.load_step(run, records.ROOT)
  if not root then
    runs.fail_if_evicted(run)
  elseif run.start_at and run.start_at > now then
    steps.wait(run, root, run.start_at, "start_time", "its start time")
  else
    steps.wake(run, root)
  end
end

local function close_steps(run)
  -- A child run that was cancelled with its parent goes on if the parent is retried.
  local may_be_retried = run.status == "failed" or (run.status == "cancelled" and run.parent)
  for _, step in ipairs(records.all_steps(run)) do
    if step.streaming then
      events.emit(run, "text_partial", step)
    end
    local child_run = step.kind == "run" and records.find_run(step.child)
    if child_run then
      runs.cancel(child_run, "Its parent run ended.")
    end
    local wakes_by_its_children = step.state == "blocked"
      and step.kind ~= "run"
      and (step.id ~= records.ROOT or step.pending)
    if step.kind ~= "notice" and not may_be_retried then
      steps.drop(run, step)
    elseif step.kind ~= "notice" and not wakes_by_its_children then
      steps.move(run, step, "stopped")
    end
  end
end

local function leave_batch(run)
  redis.call("RPUSH", key.batch_ended(run.batch), run.id)
  events.publish(key.has_ended(run.batch))
  local queued, running, waiting = unpack(
    redis.call("HMGET", key.batch(run.batch), field.count("queued"), field.count("running"), field.count("waiting"))
  )
  if (queued or 0) + (running or 0) + (waiting or 0) == 0 then
    retention.expire(retention.batch_keys(run.batch), now + run.retention)
  end
end

local function tell_parent(run, output)
  local parent_run = records.find_run(run.parent)
  local step = parent_run and not records.has_ended(parent_run) and records.load_step(parent_run, run.parent_step)
  if step then
    steps.complete(parent_run, step, output and '{"output":' .. output .. "}" or cjson.encode({ error = run.error }))
  end
end

-- A run that succeeded has an `output`, as JSON. Any other has a `failure`, with a code and a message.
function runs.finish(run, status, output, failure)
  if records.has_ended(run) then
    return
  end
  -- An error undoes no write, so a next run in a newer format must be found out first.
  local newer = threads.newer_follower(run)
  if newer then
    records.refuse_format(newer)
  end
  runs.set_status(run, status)
  run.ended, run.error = now, failure
  redis.call("ZREM", key.timers(), runs.deadline_address(run))
  close_steps(run)
  if output then
    records.put(run, field.output(), output)
  end
  failure = failure or {}
  events.emit(run, "run_ended", nil, { status = status, code = failure.code, message = failure.message })
  events.count(run, "ended_" .. status)
  notices.tell_of_end(run)
  redis.call("ZADD", key.expiring(), now + run.retention, retention.expiring_entry(run))
  events.publish(key.has_ended(run.id))
  local following = run.in_thread and threads.leave(run)
  if following then
    runs.begin(following)
  end
  if run.batch then
    leave_batch(run)
  end
  if run.parent then
    tell_parent(run, output)
  end
end

function runs.cancel(run, message)
  runs.finish(run, "cancelled", nil, { code = "cancelled", message = message })
end

function runs.fail_as_evicted(run, what)
  runs.finish(run, "failed", nil, { code = "evicted", message = string.format(schema.EVICTED, what) })
end

-- For a run in which a step was not found. One that has not ended always has its root step.
function runs.fail_if_evicted(run)
  if not records.has_ended(run) and not records.load_step(run, records.ROOT) then
    runs.fail_as_evicted(run, "The list of this run's steps")
  end
end

return runs
