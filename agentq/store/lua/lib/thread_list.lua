-- Lists threads, by the sequence number of the last submit or append. A sweep unlists them as it does expired runs.
local numbers = require("numbers")
local schema = require("schema")

local key, field = schema.key, schema.field
local thread_list = {}

local function indexes_of(space)
  return redis.call("HGET", key.thread(space), field.indexes())
end

-- `about` has the thread's `name`, `tenant` and `indexes`, and the `time` and `agent` of its last use if they are known.
function thread_list.add(space, about, place)
  local fields = { field.name(), about.name, field.indexes(), about.indexes }
  for name, value in pairs({
    [field.tenant()] = about.tenant,
    [field.agent()] = about.agent,
    [field.updated()] = about.time and numbers.whole(about.time),
  }) do
    table.insert(fields, name)
    table.insert(fields, value)
  end
  redis.call("HSET", key.thread(space), unpack(fields))
  for index in string.gmatch(about.indexes, "%S+") do
    redis.call("ZADD", key.index(index), numbers.whole(place), space)
  end
end

function thread_list.add_for(run)
  local tenant = string.match(run.indexes, " " .. schema.index.tenant("(%x+)"))
  local indexes = schema.index.threads() .. (tenant and " " .. schema.index.tenant_threads(tenant) or "")
  local about = { name = run.thread, tenant = run.tenant, indexes = indexes, time = run.created, agent = run.agent }
  thread_list.add(run.space, about, run.sequence)
end

function thread_list.place(space)
  local score = redis.call("ZSCORE", key.index(schema.index.threads()), space)
  return score and tonumber(score)
end

-- Has a thread with no unfinished run unlisted when it expires.
function thread_list.release(space)
  local indexes, kept_until = unpack(redis.call("HMGET", key.thread(space), field.indexes(), field.kept_until()))
  if indexes and kept_until and redis.call("EXISTS", key.thread_line(space)) == 0 then
    redis.call("ZADD", key.expiring(), kept_until, space .. " " .. indexes)
  end
end

function thread_list.keep(space)
  local indexes = indexes_of(space)
  if indexes then
    redis.call("ZREM", key.expiring(), space .. " " .. indexes)
  end
end

function thread_list.remove(space)
  thread_list.keep(space)
  for index in string.gmatch(indexes_of(space) or "", "%S+") do
    redis.call("ZREM", key.index(index), space)
  end
end

return thread_list
