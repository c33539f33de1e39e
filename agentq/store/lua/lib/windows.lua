-- A window bounds the messages that one tenant has in the broker, for one queue and class. A step has a place in it
-- from when it is sent until a worker claims it, so a flood stays out of the broker and no tenant is far from the front.
local limits = require("limits")
local schema = require("schema")

local key = schema.key
local windows = { STARTED = 0, NEW = 3, BATCH = 6 } -- The broker's priorities.

-- It is this wide while workers are busy, and widens while they wait for messages.
local SIZE = 8
-- Parallel tool calls may overfill it this far, which keeps all but the widest fan-outs in one chord. So may the
-- dispatchers of steps that have just finished.
local MOST_WITH_THOSE_AHEAD = 128
-- A tenant with this many unclaimed steps gives way to those with fewer.
local CROWD = 4

local owners = {} -- By run: its class and its tenant's digest.

function windows.lane(queue, priority)
  return priority == 0 and queue or queue .. schema.PRIORITY_SEPARATOR .. priority
end

-- The batch that a run or its top run is an item of. Any other run is interactive.
function windows.batch_of(run)
  return run.batch or run.top_batch
end

function windows.class_of(run)
  return windows.batch_of(run) and windows.BATCH or windows.STARTED
end

function windows.id_of(run, step)
  owners[run] = owners[run] or windows.class_of(run) .. ":" .. string.sub(redis.sha1hex(run.tenant or ""), 1, 16)
  return schema.limit.window(owners[run], step.queue)
end

function windows.has_room_ahead(id)
  return limits.steps_in(id) < MOST_WITH_THOSE_AHEAD
end

function windows.priority_of(run, step)
  if windows.batch_of(run) then
    return windows.BATCH
  elseif limits.steps_in(windows.id_of(run, step)) >= CROWD then
    return windows.NEW
  elseif run.started or run.parent then
    return windows.STARTED
  end
  -- A new run comes after the started ones, but not after another tenant's crowd.
  local is_crowded = redis.call("ZCARD", key.lane(windows.lane(step.queue, windows.NEW))) >= CROWD
  return is_crowded and windows.STARTED or windows.NEW
end

function windows.enter(run, step)
  local id = windows.id_of(run, step)
  limits.set_cap_on_steps(id, limits.cap_on_steps(id) or SIZE)
  limits.reserve(step, { [id] = limits.ONE_STEP })
end

-- The broker's lists for the window's queue.
local function lanes_of(id)
  local queue = string.match(id, "^%a+:%d+:%x+:(.*)$")
  return windows.lane(queue, windows.STARTED), windows.lane(queue, windows.NEW), windows.lane(queue, windows.BATCH)
end

local function count_listed(id)
  local started, new, batch = lanes_of(id)
  return redis.call("LLEN", started) + redis.call("LLEN", new) + redis.call("LLEN", batch)
end

local function resize(id, size)
  limits.set_cap_on_steps(id, math.max(size, SIZE))
end

-- A claim sends the next step in line. It sends two while the broker is empty, and none while it has more than enough.
function windows.leave(step)
  local id = limits.reserved_by(step, "window")
  if not id then
    return
  end
  limits.release(step, id)
  if redis.call("EXISTS", key.limit_line(id), key.newer_line(id)) == 0 then
    return
  end
  local size = limits.cap_on_steps(id) or SIZE
  if redis.call("EXISTS", lanes_of(id)) == 0 then
    resize(id, size + 1)
  elseif size > SIZE and count_listed(id) >= SIZE then
    resize(id, size - 1)
  end
end

-- Widens a window by the places whose messages are not in the broker, so that these keep no worker idle. Such a message
-- was lost, or was taken by a frozen worker, or by one of version 0.1, which gives a place back only at the step's end.
function windows.write_off_absent(id)
  resize(id, SIZE + limits.steps_in(id) - count_listed(id))
end

return windows
