-- A run's beginning, status and end.
local batches = require("batches")
local chores = require("chores")
local end_hooks = require("end_hooks")
local events = require("events")
local limits = require("limits")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")
local secrets = require("secrets")
local steps = require("steps")
local thread_list = require("thread_list")
local threads = require("threads")
local wait_index = require("wait_index")

local key, field, now = schema.key, schema.field, numbers.now
local runs = {
  EFFORT = 3, -- Of ending, reviving or removing a run, besides its steps. See `chores`.
}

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
    thread_list.keep(run.space)
  end
  if run.batch then
    retention.keep(retention.batch_keys(run.batch))
  end
  if run.deadline then
    redis.call("ZADD", key.timers(), run.deadline, runs.deadline_address(run))
  end
end

function runs.create(run, input, budget)
  -- Code that may not touch a run may not touch its children, nor the later runs of its thread.
  local parent_run = run.parent and records.load_run(run.parent)
  local inherited = parent_run and parent_run.format or run.in_thread and threads.format(run.space) or 1
  run.format, run.created, run.active, run.visits = math.max(run.format or 1, inherited), now, 0, 0
  run.sequence = redis.call("INCR", key.sequence())
  records.add_run(run)
  if parent_run then
    run.ancestors = parent_run.ancestors and parent_run.id .. " " .. parent_run.ancestors or parent_run.id
    local top = records.top_of(parent_run)
    top.descendants = (top.descendants or 0) + 1
    records.touch(top)
  end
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
  if run.end_hook_timeout then
    end_hooks.owe(run)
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

-- The whole tree fails, since a model that is only told of the limit would try again at every level.
local function fail_if_overgrown(run)
  local top, depth = records.top_of(run)
  local problem
  if depth > schema.TREE_DEPTH then
    problem = string.format("Its child runs are nested more than %d deep", schema.TREE_DEPTH)
  elseif (top.descendants or 0) > schema.TREE_RUNS then
    problem = string.format("It has started more than %d child runs", schema.TREE_RUNS)
  else
    return false
  end
  local message = problem .. ", which is the limit. Does the agent '" .. run.agent .. "' call itself without end?"
  runs.finish(top, "failed", nil, { code = "too_many_child_runs", message = message })
  return true
end

function runs.begin(run)
  if run.parent and fail_if_overgrown(run) then
    return
  end
  if run.in_thread then
    run.head, run.holder = threads.head_and_holder(run.space)
    records.touch(run)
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

local function close_step(run, step)
  if step.kind == "notice" then
    return false
  end
  -- A child run that was cancelled with its parent goes on if the parent is retried.
  local may_be_retried = run.status == "failed" or (run.status == "cancelled" and run.parent)
  local wakes_by_its_children = step.state == "blocked"
    and step.kind ~= "run"
    and (step.id ~= records.ROOT or step.pending)
  if may_be_retried and (step.state == "stopped" or wakes_by_its_children) then
    return false
  end
  if step.streaming then
    events.emit(run, "text_partial", step)
  end
  local child_run = step.kind == "run" and records.find_run(step.child)
  if child_run then
    runs.cancel(child_run, "Its parent run ended.")
  end
  if may_be_retried then
    steps.move(run, step, "stopped")
  else
    steps.drop(run, step)
  end
  return true
end

function runs.close_steps(run)
  if not run.closing or not records.has_ended(run) then
    return
  elseif records.walk_steps(run, run.closing, close_step) then
    run.closing = nil
  else
    chores.leave("close", run.id)
  end
  records.touch(run)
end

local function ending_of(run, output)
  if not output then
    return cjson.encode({ run = run.id, status = run.status, error = run.error })
  end
  local notes = records.get(run, field.output_notes())
  return '{"output":' .. output .. (notes and ',"notes":' .. notes or "") .. ',"run":"' .. run.id .. '"}'
end

function runs.tell_parent(run, output)
  local parent_run = records.find_run(run.parent)
  local step = parent_run and not records.has_ended(parent_run) and records.load_step(parent_run, run.parent_step)
  if step then
    parent_run.bytes = (parent_run.bytes or 0) + (run.bytes or 0)
    steps.complete(parent_run, step, ending_of(run, output))
    local parent = records.load_step(parent_run, step.parent)
    if parent and parent.map then
      chores.leave("map", parent_run.id, parent.id)
    end
  end
end

-- The steers that have joined a run end as it does.
local function end_steers(run, output)
  for _, id in ipairs(run.steers) do
    local steer, notes = records.find_run(id), output and records.get(run, field.output_notes())
    if steer and steer.joined == run.id and not records.has_ended(steer) then
      if notes then
        records.put(steer, field.output_notes(), notes)
      end
      steer.head = run.head
      runs.finish_alone(steer, run.status, output, run.error)
    end
  end
end

-- `runs.finish`, except that the next run of its thread is not begun but given.
function runs.finish_alone(run, status, output, failure)
  if records.has_ended(run) then
    return nil
  end
  -- An error undoes no write, so a next run in a newer format must be found out first.
  local newer = threads.newer_follower(run)
  if newer then
    records.refuse_format(newer)
  end
  chores.spend(runs.EFFORT)
  runs.set_status(run, status)
  run.ended, run.error, run.closing, run.reviving = now, failure, {}, nil
  redis.call("ZREM", key.timers(), runs.deadline_address(run))
  if run.paused then
    run.paused = nil
    wait_index.remove_pause(run)
  end
  if run.end_hook_timeout then
    steps.wake(run, end_hooks.start(run))
  elseif not run.owed_end_hooks then
    secrets.drop(run)
  end
  runs.close_steps(run)
  if output then
    records.put(run, field.output(), output)
  end
  failure = failure or {}
  events.emit(
    run,
    "run_ended",
    nil,
    { status = status, code = failure.code, message = failure.message, by = failure.by }
  )
  events.count(run, "ended_" .. status)
  notices.tell_of_end(run)
  redis.call("ZADD", key.expiring(), now + run.retention, retention.expiring_entry(run))
  events.publish(key.has_ended(run.id))
  if run.steers then
    end_steers(run, output)
  end
  local following = run.in_thread and threads.leave(run)
  if following and run.steered then
    following.steered, run.steered = true, nil
    records.touch(following)
  end
  if run.batch then
    batches.leave(run)
  end
  if run.parent then
    runs.tell_parent(run, output)
  end
  return following
end

-- A run that succeeded has an `output`, as JSON. Any other has a `failure`, with a code and a message.
function runs.finish(run, status, output, failure)
  local following = runs.finish_alone(run, status, output, failure)
  if following then
    following.format = math.max(following.format, run.format) -- This one may have been raised since that was submitted.
    runs.begin(following)
  end
end

function runs.cancel(run, message, by)
  runs.finish(run, "cancelled", nil, { code = "cancelled", message = message, by = by })
end

function runs.fail_as_evicted(run, what)
  runs.finish(run, "failed", nil, { code = "evicted", message = string.format(schema.EVICTED, what) })
end

-- For a run in which a step was not found. One that has not ended always has its root step, unless it joined another.
function runs.fail_if_evicted(run)
  if not records.has_ended(run) and not run.joined and not records.load_step(run, records.ROOT) then
    runs.fail_as_evicted(run, "The list of this run's steps")
  end
end

return runs
