-- A step's states. Each but `blocked` and `stopped` has its place in an index, which is how a sweep finds it.
--   queued   a message is due or on its way        in its lane
--   running  claimed under a lease                 in leases
--   waiting  for a time, a person or a limit       in timers, or in the limit's line
--   blocked  on its children, a child run, the call before it, or its thread
--   stopped  its run ended; a retry takes it up
local billing = require("billing")
local events = require("events")
local journal = require("journal")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, field, now = schema.key, schema.field, numbers.now
local steps = { wakeups = {} }

-- Why a step stands in a limit's line, by the word that the limit's id begins with.
local LINE_WAITS = {
  budget = { code = "budget", reason = "no room in the budget: it is spent, or reserved by calls in flight" },
  tenant = { code = "tenant_cap", reason = "the tenant's concurrency cap" },
  tool = { code = "tool_cap", reason = "the tool's concurrency cap" },
  batch = { code = "batch_window", reason = "the earlier items of its batch to start" },
  webhook = { code = "webhook_cap", reason = "other webhooks to be delivered" },
}
-- Past this many, the steps just sent move a line on as they finish.
local MOST_MOVED = 1000

local function lane_of(step)
  return step.priority == 0 and step.queue or step.queue .. schema.PRIORITY_SEPARATOR .. step.priority
end

function steps.is_active(state)
  return state == "queued" or state == "running"
end

function steps.move(run, step, state)
  local address = records.address(run, step)
  if step.state == "queued" then
    redis.call("ZREM", key.lane(lane_of(step)), address)
  elseif step.state == "running" then
    redis.call("ZREM", key.leases(), address)
  elseif step.state == "waiting" then
    redis.call("ZREM", step.line and key.limit_line(step.line) or key.timers(), address)
    step.line, step.wait_code, step.reason = nil, nil, nil
  end
  if step.kind ~= "notice" then
    run.active = run.active + (steps.is_active(state) and 1 or 0) - (steps.is_active(step.state) and 1 or 0)
  end
  if not steps.is_active(state) then
    billing.charge_open(run, step)
    limits.release_all(step)
    step.token = nil
  end
  step.state = state
  records.touch(run, step)
end

-- With no `due`, no timer ends the wait.
function steps.wait(run, step, due, code, reason)
  steps.move(run, step, "waiting")
  step.due, step.wait_code, step.reason = due, code, reason
  if due then
    redis.call("ZADD", key.timers(), due, records.address(run, step))
  end
end

function steps.lease(run, step, until_time)
  if step.state ~= "running" then
    steps.move(run, step, "running")
  end
  redis.call("ZADD", key.leases(), until_time, records.address(run, step))
end

-- Has the caller send the step's message. Those with the same `body` are one chord.
function steps.send(run, step, body)
  table.insert(steps.wakeups, {
    run = run.id,
    step = step.id,
    kind = step.kind,
    name = step.name,
    queue = step.queue,
    priority = step.priority,
    stamp = now,
    body = body,
    first = not run.sent,
  })
  run.sent = true
end

local function join_line(run, step, limit)
  local why = LINE_WAITS[string.match(limit, "^%a+")]
  if step.wait_code ~= why.code and run.started and step.kind ~= "notice" then
    events.emit(run, "step_waiting", step, why)
    -- Whoever can top up a budget follows the top run.
    if run.parent and why.code == "budget" then
      events.emit(records.top_of(run), "step_waiting", nil, why)
    end
  end
  steps.wait(run, step, nil, why.code, why.reason)
  step.line, step.since = limit, step.since or now
  -- Batch items outside their window wait only for workers, so the backlog counts them.
  if why.code == "batch_window" then
    redis.call("SADD", key.windows(), limit)
  end
  redis.call("ZADD", key.limit_line(limit), step.priority * 1e13 + step.since, records.address(run, step))
end

-- Puts a step in its lane, or in line for a limit. The caller sends its message if this gives true.
function steps.enqueue(run, step)
  local full = not steps.is_active(step.state) and limits.reserve(step, limits.wants_of(run, step))
  if full then
    join_line(run, step, full)
    return false
  end
  steps.move(run, step, "queued")
  step.due, step.since, step.wants = nil, nil, nil
  if step.kind == "notice" and step.holds then
    run.delivering = run.delivering or {}
    run.delivering[step.id] = true
  end
  redis.call("ZADD", key.lane(lane_of(step)), now, records.address(run, step))
  redis.call("HSETNX", key.lanes(), lane_of(step), "{}")
  return true
end

-- Sends a step as a plain task.
function steps.wake(run, step)
  -- The chord that a tool call began in can then no longer be trusted to wake its parent.
  local parent = step.kind == "tool" and step.parent and records.load_step(run, step.parent)
  if parent and not parent.loose then
    parent.loose = true
    records.touch(run, parent)
  end
  if steps.enqueue(run, step) then
    steps.send(run, step)
  end
end

function steps.drop(run, step)
  steps.move(run, step, nil)
  journal.clear(run, step)
  redis.call("HDEL", key.run(run.id), field.step_input(step.id))
  records.forget_step(run, step)
end

-- Ends a step with a result, which goes into its parent's journal.
function steps.complete(run, step, result, in_chord)
  steps.drop(run, step)
  local parent = step.parent and records.load_step(run, step.parent)
  if not parent then
    return
  end
  journal.write(run, parent, step.slot, step.asked, result)
  parent.pending = parent.pending - 1
  if step.next then
    steps.wake(run, records.load_step(run, step.next))
  end
  if parent.pending > 0 then
    return
  elseif in_chord and not parent.loose then
    steps.enqueue(run, parent) -- The chord's body is its message.
  else
    steps.wake(run, parent)
  end
end

-- Wakes the steps that wait for limits which now have room.
function steps.move_lines()
  local moved = 0
  while next(limits.freed) do
    local id = next(limits.freed)
    while moved < MOST_MOVED and limits.has_room(id) do
      local first = redis.call("ZPOPMIN", key.limit_line(id))[1]
      if not first then
        break
      end
      local run, step = records.find_step(first)
      if step then
        steps.wake(run, step)
      end
      moved = moved + 1
    end
    limits.freed[id] = nil
    limits.drop_if_idle(id)
  end
end

return steps
