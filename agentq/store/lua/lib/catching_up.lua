-- Finds the ended runs whose copy no transition began: those that ended before the archive was turned on, and those
-- that version 0.1 ended or gave an expiry. Sweeps go through all ended runs, a page at a time, and then rest.
local archiving = require("archiving")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local thread_list = require("thread_list")

local key, field, now = schema.key, schema.field, numbers.now
local catching_up = {}

local PAGE = 50
local LEAST_REST, MOST_REST = 1000, 600000

-- Each gives whether it has handed the run to `archiving.settle`. `run` is nil if the entry names no run.
local function look_at_expiring(run)
  if not (run and run.ended and archiving.covers(run)) or run.revised_for == run.ended then
    return false
  end
  if run.in_thread and (thread_list.place(run.space) or 0) < run.sequence then
    thread_list.add_for(run)
  end
  records.touch(run)
  return true
end

local function look_at_unarchived(run, id)
  if not (run and run.ended) then
    redis.call("ZREM", key.unarchived(), id)
  elseif redis.call("PTTL", key.run(id)) >= 0 then
    records.touch(run)
    return true
  end
  return false
end

-- `retention` is the shortest that an archived agent has. A pass comes well within it.
function catching_up.start(retention)
  local rest = math.max(math.min(retention / 4, MOST_REST), LEAST_REST)
  redis.call("HSET", key.catching_up(), field.rest(), numbers.whole(rest))
  redis.call("HDEL", key.catching_up(), field.rests_until())
end

-- For a sweep. Gives whether to go on at once.
function catching_up.look()
  local state = key.catching_up()
  local rest, rests_until, list, cursor =
    unpack(redis.call("HMGET", state, field.rest(), field.rests_until(), field.list(), field.cursor()))
  local left = tonumber(rests_until or 0) - now
  if not rest or (left > 0 and left <= tonumber(rest)) or archiving.has_old_workers() then
    return false
  end
  if redis.call("EXISTS", key.archiving()) == 0 then -- The archive has been turned off.
    redis.call("DEL", state)
    return false
  end
  list = list or "expiring"
  local look = list == "expiring" and look_at_expiring or look_at_unarchived
  local following, entries =
    unpack(redis.call("ZSCAN", list == "expiring" and key.expiring() or key.unarchived(), cursor or 0, "COUNT", PAGE))
  local has_found = false
  for place = 1, #entries, 2 do
    local id = string.match(entries[place], "^%S+")
    local run, newer = records.find_run(id)
    has_found = not newer and look(run, id) or has_found
  end
  if following == "0" and list == "expiring" then
    list = "unarchived"
  elseif following == "0" then
    list = "expiring"
    redis.call("HSET", state, field.rests_until(), numbers.whole(now + rest))
  end
  redis.call("HSET", state, field.list(), list, field.cursor(), following)
  return has_found
end

return catching_up
