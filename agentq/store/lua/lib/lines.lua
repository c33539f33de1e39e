-- Steps that wait for a limit stand in its line, on no worker and with no message.
--
-- Steps of one tenant, class, queue and batch that need the same limits are a group. Only its leader stands in a limit's
-- line, and the rest stand in the group's own. So groups take turns at every limit, and when one limit has room and
-- another has none, a single step changes lines.
local clock = require("clock")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local windows = require("windows")

local key, field = schema.key, schema.field
local lines = {}

-- Interactive runs go first, but one turn in this many is a batch's.
local BATCH_TURN = 10
-- Version 0.1 knows no groups or gates. It takes each for a cap of this size, and so moves their lines as steps end.
local CAP_FOR_OLD_WORKERS = 1000

local listed = {} -- The lines that this script has joined and not seen empty.
local has_steps, leaders = {}, {} -- By line, as this script has read or written them. A leader is an address, or false.

function lines.exists(id)
  if has_steps[id] == nil then
    has_steps[id] = redis.call("EXISTS", key.limit_line(id)) == 1
  end
  return has_steps[id]
end

-- The ids, sorted, of the limits that all steps of a group need. A batch's own cap counts only its first steps.
local function shared_needs(run, step)
  local ids = {}
  for _, needs in ipairs({ limits.caps_of(run, step), limits.budget_wants(run, step.wants) }) do
    for id in pairs(needs) do
      ids[#ids + 1] = limits.kind_of(id) ~= "batch" and id or nil
    end
  end
  table.sort(ids)
  return ids
end

function lines.group_of(run, step, gate)
  local marks = { run.tenant or "", windows.batch_of(run) or "", gate or "", unpack(shared_needs(run, step)) }
  local digest = string.sub(redis.sha1hex(table.concat(marks, "\n")), 1, 24)
  return schema.limit.group(windows.class_of(run) .. ":" .. digest, step.queue)
end

local function forget_cap(step, id)
  if step.caps and limits.is_led(id) then
    step.caps[id] = nil
    step.caps = next(step.caps) and step.caps or nil
  end
end

-- A step's place in a line: lower ranks first, and then in the order of coming.
function lines.place(rank, ticket)
  return rank * schema.RANK + (ticket or clock.ticket())
end

function lines.join(run, step, id, place)
  if limits.is_led(id) then
    step.caps = step.caps or {}
    step.caps[id] = CAP_FOR_OLD_WORKERS
  end
  step.line = id
  if not listed[id] then
    redis.call("ZADD", key.lines(), "NX", numbers.now, id)
  end
  redis.call("ZADD", key.limit_line(id), string.format("%.6f", place), records.address(run, step))
  listed[id], has_steps[id], limits.freed[id] = true, true, true
  records.touch(run, step)
end

function lines.unlist_if_empty(id)
  listed[id], has_steps[id] = nil, nil
  if not lines.exists(id) then
    redis.call("ZREM", key.lines(), id)
    redis.call("SREM", key.windows(), id)
  end
end

function lines.leave(run, step)
  local id = step.line
  redis.call("ZREM", key.limit_line(id), records.address(run, step))
  lines.unlist_if_empty(id)
  forget_cap(step, id)
  step.line, limits.freed[id] = nil, true
  records.touch(run, step)
end

local function first_from(id, least)
  local passed_over = 0
  while true do
    local found =
      redis.call("ZRANGE", key.limit_line(id), least, "+inf", "BYSCORE", "LIMIT", passed_over, 1, "WITHSCORES")
    if not found[1] then
      return nil
    end
    local run, step, newer = records.find_step(found[1])
    if newer then -- It keeps its place, for code that can read it.
      passed_over = passed_over + 1
    elseif step and step.line == id then
      return { run = run, step = step, place = tonumber(found[2]) }
    else -- Its run has expired or was evicted.
      redis.call("ZREM", key.limit_line(id), found[1])
      lines.unlist_if_empty(id)
    end
  end
end

-- The run, step and place at the front.
function lines.first(id)
  return first_from(id, "-inf")
end

-- The same for the step whose turn it is, which uses the turn up.
function lines.take_turn(id)
  local first = lines.first(id)
  local later = first and first.place < schema.RANK and first_from(id, numbers.whole(schema.RANK))
  if later and redis.call("HINCRBY", key.limit(id), field.turns(), 1) % BATCH_TURN == 0 then
    return later
  end
  return first
end

-- A leader reserves a place in what it leads, so that the line moves on however the leader leaves.
function lines.lead(run, step, id)
  forget_cap(step, id)
  limits.reserve(step, { [id] = limits.ONE_STEP })
  limits.set_cap_on_steps(id, CAP_FOR_OLD_WORKERS)
  leaders[id] = records.address(run, step)
  redis.call("HSET", key.limit(id), field.leader(), leaders[id])
  if limits.kind_of(id) == "group" then
    redis.call("HSET", key.limit(id), field.needs(), cjson.encode(shared_needs(run, step)))
  end
  records.touch(run, step)
end

-- The step that leads a group, or keeps a gate's timer. It is looked up, so none that is gone can keep a line waiting.
function lines.leader(id)
  if leaders[id] == nil then
    leaders[id] = redis.call("HGET", key.limit(id), field.leader())
  end
  local step = leaders[id] and select(2, records.find_step(leaders[id]))
  return step and step.line and step.holds and step.holds[id] and step or nil
end

return lines
