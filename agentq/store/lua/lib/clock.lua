-- Keeps order and timers right when Redis's clock steps back, as it may at a failover or a correction.
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, field, now = schema.key, schema.field, numbers.now
local clock = {}

local PAGE = 200
local LEAST_STEP = 1000
-- A double has this fraction exactly, even beside a line's rank.
local TICKET_SPACING = 1 / 64

local function store(...)
  redis.call("HSET", key.clock(), ...)
end

local last_ticket

-- The time, but later than every ticket before it.
function clock.ticket()
  last_ticket = math.max(now, (last_ticket or redis.call("HGET", key.clock(), field.ticket()) or 0) + TICKET_SPACING)
  return last_ticket
end

function clock.save_ticket()
  if last_ticket then
    store(field.ticket(), string.format("%.6f", last_ticket))
  end
end

-- Gives whether there may be more.
local function bring_back(index, latest)
  local found = redis.call("ZRANGE", index, "(" .. numbers.whole(latest), "+inf", "BYSCORE", "LIMIT", 0, PAGE)
  for _, member in ipairs(found) do
    redis.call("ZADD", index, latest, member)
  end
  return #found == PAGE
end

local function bring_back_indexes(lease)
  local more = bring_back(key.leases(), now + lease) or bring_back(key.lines(), now)
  for _, lane in ipairs(redis.call("HKEYS", key.lanes())) do
    more = more or bring_back(key.lane(lane), now)
    redis.call("HSET", key.lanes(), lane, "{}")
  end
  return more
end

-- A wait that seems not to have begun yet is given the time that it had left. Gives the next page's cursor.
local function bring_back_timers(cursor, stepped_from)
  local page = redis.call("ZSCAN", key.timers(), cursor, "COUNT", PAGE)
  for place = 1, #page[2], 2 do
    local run, step = records.find_step(page[2][place])
    if step and step.due and (step.wait_began or 0) > now then
      step.due, step.wait_began = now + math.max(step.due - math.max(stepped_from, step.wait_began), 0), now
      redis.call("ZADD", key.timers(), step.due, page[2][place])
      records.touch(run, step)
    end
  end
  return page[1]
end

-- For each sweep. It notices a step back, and does a page of the repair. Gives whether more is left.
function clock.follow(lease)
  local swept_at, stepped_from, cursor =
    unpack(redis.call("HMGET", key.clock(), field.swept_at(), field.stepped_from(), field.cursor()))
  store(field.swept_at(), numbers.whole(now))
  if swept_at and swept_at - now > LEAST_STEP then
    stepped_from, cursor = swept_at, "0"
    store(field.stepped_from(), stepped_from, field.cursor(), cursor)
  end
  if not cursor then
    return false
  elseif bring_back_indexes(lease) then
    return true
  end
  cursor = bring_back_timers(cursor, tonumber(stepped_from))
  if cursor == "0" then
    redis.call("HDEL", key.clock(), field.stepped_from(), field.cursor())
  else
    store(field.cursor(), cursor)
  end
  return cursor ~= "0"
end

return clock
