-- An ended run is copied to the archive by a step of its own. Until that has committed, and until the run's notices
-- have ended, nothing that the copy reads may expire. Afterwards Redis is a cache, which a read fills again.
local numbers = require("numbers")
local receivers = require("receivers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")
local steps = require("steps")
local thread_list = require("thread_list")

local key, field, now = schema.key, schema.field, numbers.now
local archiving = {}

-- A database that hangs can take only this part of a queue's slots.
local SHARE = 1 / 4
-- What has been read stays for its retention, within these bounds, so that the reads that follow find it.
local LEAST_KEPT = 4000
local MOST_KEPT = 60000

local function kept_for(run)
  return math.max(math.min(run.retention, MOST_KEPT), LEAST_KEPT)
end

local function expiry_of(run)
  return math.max(run.ended + run.retention, run.kept_until or 0)
end

local function has_work_left(run)
  for number = 1, run.notices or 0 do
    if records.load_step(run, "notice-" .. number) then
      return true
    end
  end
  return run.closing or (run.owed_end_hooks or 0) > 0
end

-- The item that ended last copies its batch.
local function has_settled_its_batch(run)
  if not run.batch or redis.call("LINDEX", key.batch_ended(run.batch), -1) ~= run.id then
    return false
  end
  local queued, running, waiting = unpack(
    redis.call("HMGET", key.batch(run.batch), field.count("queued"), field.count("running"), field.count("waiting"))
  )
  return (queued or 0) + (running or 0) + (waiting or 0) == 0
end

function archiving.covers(run)
  return run.revision or redis.call("SISMEMBER", key.archiving(), run.agent) == 1
end

-- Whether a worker of version 0.1 is up. Only those leave `format` out of their presence.
function archiving.has_old_workers()
  for _, stored in ipairs(redis.call("HVALS", key.workers())) do
    local worker = not string.find(stored, '"format":', 1, true) and cjson.decode(stored)
    if worker and now - worker.seen <= worker.lease then
      return true
    end
  end
  return false
end

local function start_copy(run)
  local step = {
    id = schema.ARCHIVE_STEP,
    kind = "notice",
    name = run.agent .. ".archive",
    queue = run.queue,
    priority = 0,
    caps = { [schema.limit.archive(run.queue)] = math.ceil(receivers.slots(run.queue) * SHARE) },
  }
  -- One of those would take this step, and give the keys their expiry. Otherwise old clients may go on reading the run.
  if run.format < schema.FORMAT_2 and archiving.has_old_workers() then
    run.format = schema.FORMAT_2
  end
  redis.call("ZADD", key.unarchived(), "NX", now, run.id)
  steps.wake(run, step)
end

-- `holder` is the id of a run, or CHANGED.
function archiving.hold_thread(space, holder)
  redis.call("SADD", key.thread_unarchived(space), holder)
  retention.keep(retention.thread_keys(space))
  thread_list.keep(space)
end

local function keep_thread_until(space, time)
  local stored = tonumber(redis.call("HGET", key.thread(space), field.kept_until()) or 0)
  redis.call("HSET", key.thread(space), field.kept_until(), numbers.whole(math.max(stored, time)))
  if redis.call("EXISTS", key.thread_unarchived(space)) == 0 then
    retention.release_thread(space)
    thread_list.release(space)
  end
end

function archiving.release_thread(space, holder, kept_until)
  if redis.call("SREM", key.thread_unarchived(space), holder) == 1 then
    keep_thread_until(space, kept_until)
  end
end

-- For a change to a thread that no run's copy will carry. Whoever made it copies the thread next.
function archiving.note_change(space)
  redis.call("HINCRBY", key.thread(space), field.changes(), 1)
  archiving.hold_thread(space, schema.CHANGED)
end

-- The archive has committed the thread, as it was after this many of those changes.
function archiving.note_copy(space, changes)
  if redis.call("EXISTS", key.thread(space)) == 0 then
    return
  end
  redis.call("SADD", key.archived_threads(), space)
  if tonumber(redis.call("HGET", key.thread(space), field.changes()) or 0) == changes then
    archiving.release_thread(space, schema.CHANGED, now + LEAST_KEPT)
  end
end

local function hold(run)
  run.held = true
  retention.keep(retention.own_keys(run))
  redis.call("ZREM", key.expiring(), retention.expiring_entry(run))
  if run.in_thread then
    archiving.hold_thread(run.space, run.id)
  end
  if has_settled_its_batch(run) then
    retention.keep(retention.batch_keys(run.batch))
  end
end

local function release_groups(run)
  run.held, run.kept_until = nil, now + kept_for(run)
  if run.in_thread then
    archiving.release_thread(run.space, run.id, expiry_of(run))
  end
  if has_settled_its_batch(run) then
    retention.expire(retention.batch_keys(run.batch), expiry_of(run))
  end
end

-- For an ended run that a transition has changed. It starts the copy that is owed, and sets or lifts every expiry.
function archiving.settle(run)
  local is_busy = has_work_left(run)
  if run.revised_for ~= run.ended or (run.unsettled and not is_busy) then
    run.revision, run.revised_for, run.archived = (run.revision or 0) + 1, run.ended, nil
    if not (run.parent or run.descendants) then -- Version 0.1 does not count them.
      local children = redis.call("ZCARD", key.index(schema.index.parent(run.id)))
      run.descendants = children > 0 and children or nil
    end
  end
  run.unsettled = is_busy and true or nil
  if not (run.archived or run.deleting or records.load_step(run, schema.ARCHIVE_STEP)) then
    start_copy(run)
  end
  if is_busy or not run.archived then
    return hold(run)
  elseif run.held then
    release_groups(run)
  end
  retention.expire(retention.own_keys(run), expiry_of(run))
  redis.call("ZADD", key.expiring(), expiry_of(run), retention.expiring_entry(run))
end

-- The archive has committed the run's present revision. Submitting it again finds it for `remembered` after its end.
function archiving.note_commit(run, remembered)
  run.archived = true
  redis.call("ZREM", key.unarchived(), run.id)
  local until_time = numbers.whole(math.max(run.ended + math.max(remembered, run.retention), now + kept_for(run)))
  if run.idempotency or run.repeatable or run.batch then
    redis.call("SET", key.archived_run(run.id), run.fingerprint or "", "PXAT", until_time)
  end
  if run.idempotency and redis.call("GET", key.idempotency(run.idempotency)) == run.id then
    redis.call("PEXPIREAT", key.idempotency(run.idempotency), until_time)
  end
  if has_settled_its_batch(run) then
    redis.call("SET", key.archived_batch(run.batch), run.fingerprint or "", "PXAT", until_time)
  end
end

-- For a run that is taken up again. What the archive has of it is out of date until it has ended once more.
function archiving.reopen(run)
  run.revision, run.archived = run.revision + 1, nil
  redis.call("ZREM", key.unarchived(), run.id)
end

-- For a run that is being deleted.
function archiving.forget(run)
  redis.call("ZREM", key.unarchived(), run.id)
  redis.call("DEL", key.archived_run(run.id))
  if run.in_thread and redis.call("EXISTS", key.thread(run.space)) == 1 then
    archiving.note_change(run.space)
  end
  release_groups(run)
end

-- Keeps a thread or a batch for its reader. Gives whether it is in Redis.
function archiving.keep_group(kind, id, lasts)
  local left = redis.call("PTTL", kind == "thread" and key.thread(id) or key.batch(id))
  if left >= 0 and left < lasts / 2 then
    archiving.expire_group(kind, id, now + lasts)
  end
  return left ~= -2
end

function archiving.expire_group(kind, id, time)
  if kind == "thread" then
    keep_thread_until(id, time)
  else
    retention.expire(retention.batch_keys(id), time)
  end
end

-- Keeps a run for its reader. Gives whether the conversation that it refers to is in Redis too.
function archiving.keep(run)
  local lasts = kept_for(run)
  if run.ended and run.archived and not run.held and expiry_of(run) < now + lasts / 2 then
    run.kept_until = now + lasts
    records.touch(run)
  end
  if run.space == run.id then
    return true
  elseif string.find(run.space, ".", 1, true) then -- No run's id has a dot.
    return archiving.keep_group("thread", run.space, lasts)
  end
  local top = records.load_run(run.space)
  return top ~= nil and archiving.keep(top)
end

return archiving
