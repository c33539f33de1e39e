-- Moves the lines of the limits that have changed. Every transition that changes one ends with this.
local clock = require("clock")
local gates = require("gates")
local limits = require("limits")
local lines = require("lines")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local spending = require("spending")
local steps = require("steps")
local waits = require("waits")
local windows = require("windows")

local key, now = schema.key, numbers.now
local turns = {}

-- Sweeps make the moves that are past this many.
local MOST_MOVES = 200
local CHECKED_AT_ONCE, CHECK_INTERVAL = 16, 1000
local UNFINISHED = 0

local function stand(run, step, id, place)
  waits.explain(run, step, id)
  lines.join(run, step, id, place)
end

-- A step has come to the front of its group's line. It leads the group until it is sent.
local function promote(group)
  local first = not lines.leader(group) and lines.first(group)
  if not first then
    return false
  end
  local run, step = first.run, first.step
  lines.leave(run, step)
  local wants = limits.wants_of(run, step)
  local obstacle = steps.obstacle(run, step, wants)
  if obstacle then
    lines.lead(run, step, group)
    stand(run, step, obstacle, lines.place(windows.class_of(run)))
  else
    steps.let_go(run, step, wants)
  end
  return true
end

-- The step whose turn it is goes on, or takes its place with it to the line of another limit that it needs.
local function serve(id)
  local turn = lines.take_turn(id)
  if not turn then
    return false
  end
  local run, step = turn.run, turn.step
  lines.leave(run, step)
  if step.gate == id then
    steps.stop_timer(run, step)
    limits.release(step, id)
    gates.pass(step)
  end
  local wants, group = limits.wants_of(run, step), limits.reserved_by(step, "group")
  local full = limits.find_full(wants)
  if not full and step.kind ~= "notice" then
    local window = windows.id_of(run, step)
    -- Coming from another line, it does not pass those who wait for the window.
    full = (not limits.has_room(window) or (id ~= window and lines.exists(window))) and window
  end
  if not full then
    steps.let_go(run, step, wants)
  elseif group or step.kind == "notice" then
    stand(run, step, full, turn.place)
  else
    steps.join_group(run, step, full) -- Version 0.1 put it in this line.
  end
  if group then
    limits.freed[group] = true
  end
  return true
end

local function set_timer(gate)
  local first = not lines.leader(gate) and lines.first(gate)
  if first then
    lines.lead(first.run, first.step, gate)
    steps.set_timer(first.run, first.step, gates.next_ring(gate))
  end
end

-- The backlog counts the lines that wait only for workers. A group does while its leader does, unless a rate or a
-- budget would stop the rest.
local function list_for_backlog(id)
  local leader = limits.kind_of(id) == "group" and lines.leader(id)
  if waits.is_for_workers(leader and not leader.cost and not leader.wants and leader.line or id) then
    redis.call("SADD", key.windows(), id)
  elseif leader then
    redis.call("SREM", key.windows(), id)
  end
end

-- Moves one step, if any can move, and gives whether one did.
local function move(id)
  if not lines.exists(id) then
    limits.drop_if_idle(id)
    return false
  end
  local moved
  if limits.kind_of(id) == "group" then
    moved = promote(id)
  elseif not limits.is_led(id) then -- It is no gate.
    moved = limits.has_room(id) and serve(id)
  elseif gates.is_open(id) then
    moved = serve(id)
  else
    set_timer(id)
  end
  if not moved and lines.exists(id) then
    list_for_backlog(id)
    if limits.kind_of(id) == "budget" then
      spending.tell_if_spent(id)
    end
  end
  return moved
end

-- Groups come first, so that each has a leader in line when a limit gives its next turn.
local function next_round()
  local only = next(limits.freed)
  if not next(limits.freed, only) then
    return { only }
  end
  local groups, others = {}, {}
  for id in pairs(limits.freed) do
    table.insert(limits.kind_of(id) == "group" and groups or others, id)
  end
  table.sort(groups)
  table.sort(others)
  for _, id in ipairs(others) do
    table.insert(groups, id)
  end
  return groups
end

function turns.take()
  local moves = 0
  while next(limits.freed) do
    for _, id in ipairs(next_round()) do
      limits.freed[id] = nil
      if moves >= MOST_MOVES and lines.exists(id) then
        redis.call("ZADD", key.lines(), UNFINISHED, id)
      elseif move(id) then
        moves, limits.freed[id] = moves + 1, true
      end
    end
  end
  waits.announce()
  clock.save_ticket()
end

-- The timer that a step keeps for its gate is due.
function turns.ring(run, step)
  step.due = nil
  records.touch(run, step)
  if step.gate == step.line then
    limits.release(step, step.gate)
    gates.ring(step.gate)
  end
end

-- For each sweep. It takes up unfinished moves, and looks at the other lines in rotation, since an eviction or a
-- worker of version 0.1 may have taken a leader away. Gives whether more is unfinished.
function turns.check()
  local due = redis.call("ZRANGE", key.lines(), "-inf", now - CHECK_INTERVAL, "BYSCORE", "LIMIT", 0, CHECKED_AT_ONCE)
  for _, id in ipairs(due) do
    redis.call("ZADD", key.lines(), now, id)
    lines.unlist_if_empty(id)
    if limits.kind_of(id) == "window" and lines.exists(id) then
      windows.write_off_absent(id)
    end
    limits.freed[id] = true
  end
  turns.take()
  return redis.call("ZCOUNT", key.lines(), UNFINISHED, UNFINISHED) > 0
end

return turns
