-- A step's states. Each but `blocked` and `stopped` has its place in an index, which is how a sweep finds it.
--   queued   a message is due or on its way        in its lane
--   running  claimed under a lease                 in leases
--   waiting  for a time, a person or a limit       in timers, or in a line
--   blocked  on its children, a child run, the call before it, or its thread
--   stopped  its run ended; a retry takes it up
local billing = require("billing")
local journal = require("journal")
local limits = require("limits")
local lines = require("lines")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local wait_index = require("wait_index")
local waits = require("waits")
local windows = require("windows")

local key, field, now = schema.key, schema.field, numbers.now
local steps = { wakeups = {} }

local function lane_of(step)
  return windows.lane(step.queue, step.priority)
end

function steps.is_active(state)
  return state == "queued" or state == "running"
end

-- Whether a worker has a step of the run, or is all that one waits for.
function steps.is_busy(run)
  local step = run.active == 0 and run.last_in_line and records.load_step(run, run.last_in_line)
  return run.active > 0 or (step and step.state == "waiting" and step.wait_code == "worker")
end

function steps.set_timer(run, step, due)
  step.due, step.wait_began = due, now
  redis.call("ZADD", key.timers(), due, records.address(run, step))
end

function steps.stop_timer(run, step)
  if step.due then
    redis.call("ZREM", key.timers(), records.address(run, step))
  end
  step.due, step.wait_began = nil, nil
end

function steps.move(run, step, state)
  local address = records.address(run, step)
  if step.state == "queued" then
    redis.call("ZREM", key.lane(lane_of(step)), address)
  elseif step.state == "running" then
    redis.call("ZREM", key.leases(), address)
  elseif step.state == "waiting" then
    if step.line then
      lines.leave(run, step)
    end
    if step.due then
      redis.call("ZREM", key.timers(), address)
    end
    step.wait_code, step.reason, step.wait_began = nil, nil, nil
  end
  if step.kind ~= "notice" then
    run.active = run.active + (steps.is_active(state) and 1 or 0) - (steps.is_active(step.state) and 1 or 0)
  end
  if not steps.is_active(state) then
    if step.open_bill then -- A model call that was cut off is paid for as far as it got.
      billing.charge(run, step, step.open_bill)
    end
    limits.release_all(step)
    step.token, step.gate, step.cost, step.passed = nil, nil, nil, nil
  end
  local is_claimed = step.state == "queued" and state == "running"
  step.state = state
  if is_claimed then
    records.touch_step(run, step)
  else
    records.touch(run, step)
  end
end

-- With no `due`, no timer ends the wait.
function steps.wait(run, step, due, code, reason)
  steps.move(run, step, "waiting")
  step.due, step.wait_code, step.reason = nil, code, reason
  if due then
    steps.set_timer(run, step, due)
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

-- The limit that a step must wait for: one that has no room, or for which others already wait.
function steps.obstacle(run, step, wants, entry)
  local found = step.gate or limits.find_full(wants) or limits.find(wants, lines.exists)
  if found or step.kind == "notice" or entry == "body" then
    return found
  end
  local window = windows.id_of(run, step)
  if entry == "ahead" then
    return not windows.has_room_ahead(window) and window
  end
  return (not limits.has_room(window) or lines.exists(window)) and window
end

-- Puts a waiting step in its group's line, where runs that are under way go first.
function steps.join_group(run, step, obstacle, ticket)
  local is_under_way = run.started or run.parent
  if step.cost then
    is_under_way = run.usage
  end
  waits.explain(run, step, obstacle)
  step.priority = is_under_way and windows.class_of(run) or run.priority
  local place = lines.place(is_under_way and windows.STARTED or windows.NEW, ticket)
  lines.join(run, step, lines.group_of(run, step, step.gate), place)
end

local function wait_for(run, step, obstacle)
  steps.wait(run, step)
  if step.kind == "notice" then -- It may expire with its run, so it leads no group.
    waits.explain(run, step, obstacle)
    lines.join(run, step, obstacle, lines.place(step.priority))
  else
    steps.join_group(run, step, obstacle)
  end
end

local function put_in_lane(run, step)
  steps.move(run, step, "queued")
  step.due, step.since, step.wants, step.gate, step.cost = nil, nil, nil, nil, nil
  if step.kind == "notice" and step.holds then
    run.delivering = run.delivering or {}
    run.delivering[step.id] = true
  end
  redis.call("ZADD", key.lane(lane_of(step)), now, records.address(run, step))
  redis.call("HSETNX", key.lanes(), lane_of(step), "{}")
end

local function reserve(run, step, wants, entry)
  limits.release_all(step)
  limits.reserve(step, wants)
  if step.kind ~= "notice" then
    -- A chord's body has had its priority since the chord was sent.
    step.priority = entry == "body" and step.priority or windows.priority_of(run, step)
    windows.enter(run, step)
  end
end

-- Puts a step in its lane, or in line for a limit. The caller sends its message if this gives true.
-- `entry` is "ahead" for a step that may pass the line of its window, and "body" for the body of a chord.
function steps.enqueue(run, step, entry)
  if not steps.is_active(step.state) then
    step.gate = nil
    local wants = limits.wants_of(run, step)
    local obstacle = steps.obstacle(run, step, wants, entry)
    if obstacle then
      wait_for(run, step, obstacle)
      return false
    end
    reserve(run, step, wants, entry)
  end
  put_in_lane(run, step)
  return true
end

-- The chord that a tool call began in can no longer be trusted to wake its parent once the call is sent without it.
local function leave_chord(run, step)
  local parent = step.kind == "tool" and step.parent and records.load_step(run, step.parent)
  if parent and not parent.loose then
    parent.loose = true
    records.touch(run, parent)
  end
end

-- Sends a step as a plain task.
function steps.wake(run, step, entry)
  leave_chord(run, step)
  if steps.enqueue(run, step, entry) then
    steps.send(run, step)
  end
end

-- Sends a step whose turn has come.
function steps.let_go(run, step, wants)
  leave_chord(run, step)
  reserve(run, step, wants)
  put_in_lane(run, step)
  steps.send(run, step)
end

function steps.drop(run, step)
  steps.move(run, step, nil)
  if step.listed then
    wait_index.remove(run, step)
  end
  if step.batched then
    redis.call("UNLINK", key.batched_request(step.batched.calls[#step.batched.calls]))
  end
  journal.clear(run, step)
  redis.call("HDEL", key.run(run.id), field.step_input(step.id))
  records.forget_step(run, step)
end

-- Ends a step with a result, which goes into its parent's journal.
function steps.complete(run, step, result, in_chord)
  local frees_a_worker = step.state == "running"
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
    steps.enqueue(run, parent, "body")
  else
    -- The dispatcher is brief and finds the next step, which does take its turn.
    steps.wake(run, parent, frees_a_worker and parent.kind == "dispatch" and "ahead")
  end
end

return steps
