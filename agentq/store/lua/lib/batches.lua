-- A batch's record, its place in the lists of batches, and its end.
local chores = require("chores")
local events = require("events")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local schema = require("schema")

local key, field, now = schema.key, schema.field, numbers.now
local batches = {}

local STATUSES = { "queued", "running", "waiting", "succeeded", "failed", "cancelled" }
local LISTED_BY = { all = true, agent = true, tenant = true }
local joined -- The batch that this script last added an item to.

local function counts_of(id)
  local names, counts, total = {}, {}, 0
  for place, status in ipairs(STATUSES) do
    names[place] = field.count(status)
  end
  for place, count in ipairs(redis.call("HMGET", key.batch(id), unpack(names))) do
    counts[STATUSES[place]] = tonumber(count) or 0
    total = total + counts[STATUSES[place]]
  end
  return counts, total
end

local function is_settled(counts)
  return counts.queued + counts.running + counts.waiting == 0
end

-- What a sweep needs to unlist it. Nil for a batch that version 0.1 submitted, which is in no list.
local function expiring_entry(id)
  local indexes = redis.call("HGET", key.batch(id), field.indexes())
  return indexes and id .. " " .. indexes
end

local function create(run, size)
  local indexes = {}
  for index in string.gmatch(run.indexes, "%S+") do
    if LISTED_BY[string.match(index, "^%a+")] then
      table.insert(indexes, schema.index.batches(index))
      redis.call("ZADD", key.index(indexes[#indexes]), run.sequence, run.batch)
    end
  end
  local record = {
    id = run.batch,
    agent = run.agent,
    tenant = run.tenant,
    metadata = run.metadata,
    created = now,
    sequence = run.sequence,
    size = size,
  }
  local name, stored = key.batch(run.batch), select(2, counts_of(run.batch))
  redis.call("HSET", name, field.record(), cjson.encode(record), field.indexes(), table.concat(indexes, " "))
  redis.call("HSET", name, field.missing(), numbers.whole(size - stored))
end

-- It has an unfinished item again, so it stays listed.
function batches.keep_listed(id)
  local entry = expiring_entry(id)
  if entry then
    redis.call("ZREM", key.expiring(), entry)
  end
end

-- For a run that has just been created, as one of `size` items.
function batches.join(run, size)
  if joined ~= run.batch and redis.call("HEXISTS", key.batch(run.batch), field.record()) == 0 then
    create(run, size)
  else
    redis.call("HINCRBY", key.batch(run.batch), field.missing(), -1)
  end
  if joined ~= run.batch then
    batches.keep_listed(run.batch)
  end
  joined = run.batch
end

-- Tells the webhooks of the item that ended last, if the batch has finished since they were last told.
function batches.tell_if_finished(id)
  local name, counts = key.batch(id), counts_of(id)
  local missing, told, usd, unpriced =
    unpack(redis.call("HMGET", name, field.missing(), field.told(), field.usage("usd"), field.usage("unpriced_calls")))
  local endings = redis.call("LLEN", key.batch_ended(id))
  -- The first items may all end before the last are stored.
  if not missing or tonumber(missing) > 0 or not is_settled(counts) or tonumber(told or 0) == endings then
    return
  end
  redis.call("HSET", name, field.told(), endings)
  local last = records.find_run(redis.call("LINDEX", key.batch_ended(id), -1))
  if last then
    local cost = not unpriced and tonumber(usd or 0) or nil
    notices.tell_webhooks(last, "batch.finished", { status = "finished", counts = counts, cost_usd = cost })
  end
end

function batches.leave(run)
  local id = run.batch
  redis.call("RPUSH", key.batch_ended(id), run.id)
  events.publish(key.has_ended(id))
  if not is_settled(counts_of(id)) then
    return
  end
  redis.call("HSET", key.batch(id), field.ended(), numbers.whole(now))
  retention.expire(retention.batch_keys(id), now + run.retention)
  local entry = expiring_entry(id)
  if entry then
    redis.call("ZADD", key.expiring(), now + run.retention, entry)
  end
  if not chores.exists("finish_batch", id) then
    batches.tell_if_finished(id)
  end
end

return batches
