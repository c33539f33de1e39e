-- Steps that wait for a limit stand in its line, on no worker and with no message.
--
-- Steps of one tenant, class, queue and batch that need the same limits are a group. Only its leader stands in a limit's
-- line, and the rest stand in the group's own. So groups take turns at every limit, and when one limit has room and
-- another has none, a single step changes lines.
--
-- A line is kept under two keys and read as one, since version 0.1 drops from a line any step that it cannot read.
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
    has_steps[id] = redis.call("EXISTS", key.limit_line(id), key.newer_line(id)) > 0
  end
  return has_steps[id]
end

function lines.length(id)
  return lines.exists(id) and redis.call("ZCARD", key.limit_line(id)) + redis.call("ZCARD", key.newer_line(id)) or 0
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
  if run.format > 1 then -- No step that version 0.1 could run waits for a leader that it could not.
    table.insert(marks, "newer")
  end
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
  local line = run.format > 1 and key.newer_line(id) or key.limit_line(id)
  redis.call("ZADD", line, string.format("%.6f", place), records.address(run, step))
  listed[id], has_steps[id], limits.freed[id] = true, true, true
  records.touch_step(run, step)
end

-- For a step whose run has been raised from format 1 while it stood in line. Gives whether there was anything to do.
function lines.keep_from_old_code(run, step)
  local id, address = step.line, records.address(run, step)
  if redis.call("ZSCORE", key.newer_line(id), address) then
    return false
  end
  local place = tonumber(redis.call("ZSCORE", key.limit_line(id), address))
  redis.call("ZREM", key.limit_line(id), address)
  lines.join(run, step, id, place or lines.place(step.priority)) -- Version 0.1 may have dropped it already.
  return true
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
  if redis.call("ZREM", key.limit_line(id), records.address(run, step)) == 0 then
    redis.call("ZREM", key.newer_line(id), records.address(run, step))
  end
  lines.unlist_if_empty(id)
  forget_cap(step, id)
  step.line, limits.freed[id] = nil, true
  records.touch_step(run, step)
end

local function first_under(line, id, least)
  local passed_over = 0
  while true do
    local found = redis.call("ZRANGE", line, least, "+inf", "BYSCORE", "LIMIT", passed_over, 1, "WITHSCORES")
    if not found[1] then
      return nil
    end
    local run, step, newer = records.find_step(found[1])
    if newer then -- It keeps its place, for code that can read it.
      passed_over = passed_over + 1
    elseif step and step.line == id then
      return { run = run, step = step, place = tonumber(found[2]) }
    else -- Its run has expired or was evicted.
      redis.call("ZREM", line, found[1])
      lines.unlist_if_empty(id)
    end
  end
end

local function first_from(id, least)
  local older, newer = first_under(key.limit_line(id), id, least), first_under(key.newer_line(id), id, least)
  return newer and not (older and older.place <= newer.place) and newer or older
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
  local needs = limits.kind_of(id) == "group" and { field.needs(), cjson.encode(shared_needs(run, step)) } or {}
  redis.call("HSET", key.limit(id), field.leader(), leaders[id], unpack(needs))
  records.touch_step(run, step)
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
