-- Finds what is due: timers, leases that ran out, messages that were lost and runs that have expired.
local answers = require("answers")
local catching_up = require("catching_up")
local clock = require("clock")
local numbers = require("numbers")
local records = require("records")
local resuming = require("resuming")
local runs = require("runs")
local schema = require("schema")
local secrets = require("secrets")
local steps = require("steps")
local threads = require("threads")
local turns = require("turns")

local key, now = schema.key, numbers.now

local PAGE = 100
local more = false

-- Takes a page of what is due out of an index, and acts on each. Gives whether that was all.
local function take_due(index, until_time, act)
  -- Runs in a newer format stay in the index, and must not hide those behind them.
  local acted, left = 0, 0
  repeat
    local found = redis.call("ZRANGE", index, "-inf", until_time, "BYSCORE", "LIMIT", left, PAGE)
    for _, address in ipairs(found) do
      local run, step, newer = records.find_step(address)
      if newer then
        left = left + 1
      else
        redis.call("ZREM", index, address)
        if step or (run and address == runs.deadline_address(run)) then
          act(run, step)
        elseif run then
          runs.fail_if_evicted(run)
        end
        acted = acted + 1
      end
    end
  until #found < PAGE or acted >= PAGE
  more = more or acted >= PAGE
  return acted < PAGE
end

local function pass_deadline(run, lease)
  if threads.newer_follower(run) then
    redis.call("ZADD", key.timers(), now + lease, runs.deadline_address(run))
  else
    local failure = { code = "deadline_exceeded", message = "The run did not end before its deadline." }
    runs.finish(run, "failed", nil, failure)
  end
end

local function end_wait(run, step)
  if step.line then
    turns.ring(run, step)
  elseif step.kind == "ask" then
    answers.give(records.find_run(step.top), run, step, "null", { id = step.ask, timed_out = true })
  elseif step.kind == "sleep" then
    steps.complete(run, step, "null")
  else
    steps.wake(run, step)
  end
end

local function send_again(run, step)
  if steps.is_active(step.state) then
    steps.wake(run, step)
  end
end

-- Every message that was stamped before this time has left the broker's list.
local function passed(lane, lease)
  local next_message = redis.call("LINDEX", lane, -1)
  if not next_message then
    return now
  end
  local stamp = tonumber(string.match(next_message, '"agentq_stamp": ?(%d+)') or 0)
  -- Messages are not pushed in the exact order of their stamps. One from before the clock stepped back tells nothing.
  return stamp <= now and stamp - math.floor(lease / 2) or 0
end

-- If workers have taken later messages and a step is still unclaimed half a lease on, its message was lost.
local function check_lane(lane, mark, lease)
  local oldest = tonumber(redis.call("ZRANGE", key.lane(lane), 0, 0, "WITHSCORES")[2])
  if not oldest then
    redis.call("HDEL", key.lanes(), lane)
  elseif not mark.passed or oldest > mark.passed then
    redis.call("HSET", key.lanes(), lane, cjson.encode({ passed = passed(lane, lease), at = now }))
  elseif now - mark.at >= lease / 2 then
    if take_due(key.lane(lane), math.min(mark.passed, passed(lane, lease)), send_again) then
      redis.call("HSET", key.lanes(), lane, "{}")
    end
  end
end

local function unlist_expired()
  local expired = redis.call("ZRANGE", key.expiring(), "-inf", now, "BYSCORE", "LIMIT", 0, PAGE)
  for _, entry in ipairs(expired) do
    local id, indexes = string.match(entry, "^(%S+) (.*)$")
    for index in string.gmatch(indexes, "%S+") do
      redis.call("ZREM", key.index(index), id)
    end
    redis.call("ZREM", key.expiring(), entry)
  end
  more = more or #expired == PAGE
end

-- A worker of version 0.1 does not list the waits that it begins, and one may have been up before the first of these.
local function note_unlisted_waits(other, is_first)
  local function has_runs(status)
    return redis.call("EXISTS", key.index(schema.index.status(status))) == 1
  end
  if is_first and not (has_runs("queued") or has_runs("running") or has_runs("waiting")) then
    redis.call("HSET", key.clock(), schema.field.waits_listed(), 1)
  elseif is_first or not other.format then
    redis.call("HDEL", key.clock(), schema.field.waits_listed())
  end
end

-- Lists this worker as alive, and unlists one other if that is not. Gives whether this one is new to the list.
local function report(presence, lease)
  presence.seen, presence.lease, presence.format = now, lease, schema.FORMAT
  local is_new = redis.call("HSET", key.workers(), presence.name, cjson.encode(presence)) == 1
  local name, stored = unpack(redis.call("HRANDFIELD", key.workers(), 1, "WITHVALUES"))
  local other = cjson.decode(stored)
  note_unlisted_waits(other, is_new and redis.call("HLEN", key.workers()) == 1)
  if math.abs(now - other.seen) > other.lease then
    redis.call("HDEL", key.workers(), name)
  end
  return is_new
end

return function(presence, lease, swept_at, calm_until)
  more = clock.follow(lease)
  take_due(key.timers(), now, function(run, step)
    if not step then
      pass_deadline(run, lease)
    elseif step.state == "waiting" then
      end_wait(run, step)
    end
  end)

  -- If this worker could not reach Redis, others could not renew either. They get one lease to do so.
  if (swept_at and now - swept_at > lease / 2) or calm_until > now + lease then
    calm_until = now + lease
  end
  -- The token stays until another worker claims the step, so a slow worker can still commit.
  if now >= calm_until then
    take_due(key.leases(), now, send_again)
  end

  local lanes = redis.call("HGETALL", key.lanes())
  for place = 1, #lanes, 2 do
    check_lane(lanes[place], cjson.decode(lanes[place + 1]), lease)
  end
  unlist_expired()
  more = catching_up.look() or more
  secrets.drop_left_over()
  more = turns.check() or more
  more = resuming.abandoned() or more
  return { more = more, was_unknown = report(presence, lease), at = now, calm_until = calm_until }
end
