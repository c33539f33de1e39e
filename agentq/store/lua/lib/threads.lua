-- A thread is a history that its runs add to, one run at a time and in the order of its line.
local chores = require("chores")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")
local thread_list = require("thread_list")

local key, field, now = schema.key, schema.field, numbers.now
local threads = {}

function threads.head(space)
  return redis.call("HGET", key.thread(space), field.head()) or nil
end

function threads.head_and_holder(space)
  local head, holder = unpack(redis.call("HMGET", key.thread(space), field.head(), field.holder()))
  return head or nil, holder or nil
end

function threads.format(space)
  return tonumber(redis.call("HGET", key.thread(space), field.format()) or 1)
end

function threads.check_format(space)
  local format = threads.format(space)
  if format > schema.FORMAT then
    records.refuse_format(format)
  end
end

function threads.is_full(space)
  return tonumber(redis.call("HGET", key.thread(space), field.bytes()) or 0) > schema.THREAD_BYTES
end

function threads.join(run)
  redis.call("HSET", key.thread(run.space), field.last_run(), run.id, field.format(), run.format)
  redis.call("RPUSH", key.thread_line(run.space), run.id)
  thread_list.add_for(run)
end

-- Takes an ended run out of the line. Gives the run whose turn it now is, if there is one.
function threads.leave(run)
  local thread, line = key.thread(run.space), key.thread_line(run.space)
  local had_turn = redis.call("LINDEX", line, 0) == run.id
  redis.call("LREM", line, 1, run.id)
  -- Its runs may have different retentions, and each needs the thread's texts.
  local kept_until = tonumber(redis.call("HGET", thread, field.kept_until()) or 0)
  kept_until = math.max(kept_until, now + run.thread_retention, now + run.retention)
  redis.call("HSET", thread, field.kept_until(), numbers.whole(kept_until))
  if not had_turn then
    return nil
  end
  if run.bytes then
    redis.call("HINCRBY", thread, field.bytes(), numbers.whole(run.bytes - (run.thread_bytes or 0)))
    run.thread_bytes = run.bytes
  end
  if run.head then
    redis.call("HSET", thread, field.head(), run.head)
  end
  local following = redis.call("LINDEX", line, 0)
  if not following then
    if (thread_list.place(run.space) or 0) < run.sequence then -- A client of version 0.1 submitted it.
      thread_list.add_for(run)
    end
    thread_list.release(run.space)
    retention.release_thread(run.space)
  end
  return following and records.find_run(following)
end

-- The format of the run after this one, if that is a newer format.
function threads.newer_follower(run)
  local following = run.in_thread and redis.call("LINDEX", key.thread_line(run.space), 1)
  return following and select(2, records.find_run(following))
end

-- Adds the message that a run was submitted with, as it is about to be cancelled.
function threads.add_opening(run)
  local messages = records.get(run, field.opening())
  if messages then
    run.head = string.sub(redis.sha1hex(run.id .. " " .. run.sequence), 1, 16)
    redis.call("HSET", key.history(run.space), run.head, (threads.head(run.space) or "-") .. " + " .. messages)
    redis.call("HSET", key.thread(run.space), field.head(), run.head)
    records.touch(run)
  end
end

local function awaits_sweep(id)
  local page = 100
  local expired = redis.call("ZRANGE", key.expiring(), "-inf", now, "BYSCORE", "LIMIT", 0, page)
  for _, entry in ipairs(expired) do
    if string.match(entry, "^%S+") == id then
      return true
    end
  end
  return #expired == page
end

-- Whether a part of the thread is gone before its time. A thread lasts at least as long as each of its runs.
function threads.is_evicted(space)
  local last_run, head = unpack(redis.call("HMGET", key.thread(space), field.last_run(), field.head()))
  if last_run then
    return head and redis.call("HEXISTS", key.history(space), head) == 0
  end
  if redis.call("SISMEMBER", key.archived_threads(), space) == 1 then -- Its caller has not restored it.
    return true
  end
  local listed = redis.call("ZRANGE", key.index(schema.index.thread(space)), -1, -1)[1]
  return redis.call("EXISTS", key.history(space)) == 1 or (listed ~= nil and not awaits_sweep(listed))
end

-- Why a thread takes nothing new now, if it does not.
function threads.refusal(space)
  threads.check_format(space)
  if chores.exists("delete_thread", space) then
    chores.leave("delete_thread", space) -- The caller finishes that, and tries again.
    return "thread_deleting"
  end
  return threads.is_evicted(space) and "thread_evicted" or threads.is_full(space) and "thread_full"
end

return threads
