-- One page of an index of threads, the last used first. Gives nil while it is still finding those of version 0.1.
local numbers = require("numbers")
local schema = require("schema")
local thread_list = require("thread_list")

local key, field = schema.key, schema.field

local PAGE = 500

local function list_thread_of(id)
  local record = redis.call("HGET", key.run(id), field.record())
  local run = record and string.find(record, '"in_thread":true', 1, true) and cjson.decode(record)
  if run and run.in_thread and run.format <= schema.FORMAT and redis.call("EXISTS", key.thread(run.space)) == 1 then
    if (thread_list.place(run.space) or 0) < run.sequence then
      thread_list.add_for(run)
      thread_list.release(run.space)
    end
  end
end

-- Version 0.1 keeps a thread's name only in its runs. So each run is looked at once. Gives whether all have been.
local function catch_up()
  local seen = "(" .. (redis.call("GET", key.threads_seen()) or 0)
  local found =
    redis.call("ZRANGE", key.index(schema.index.all()), seen, "+inf", "BYSCORE", "LIMIT", 0, PAGE, "WITHSCORES")
  for place = 1, #found, 2 do
    list_thread_of(found[place])
  end
  if #found > 0 then
    redis.call("SET", key.threads_seen(), numbers.whole(found[#found]))
  end
  return #found < 2 * PAGE
end

local function summary(space, place)
  local name, tenant, agent, holder, updated, last_run = unpack(
    redis.call(
      "HMGET",
      key.thread(space),
      field.name(),
      field.tenant(),
      field.agent(),
      field.holder(),
      field.updated(),
      field.last_run()
    )
  )
  return name
    and {
      space = space,
      place = place,
      name = name,
      tenant = tenant or nil,
      agent = holder or agent or nil,
      updated = updated or nil,
      last_run = last_run ~= "" and last_run or nil,
      active_run = redis.call("LINDEX", key.thread_line(space), 0) or nil,
    }
end

return function(index, limit, before)
  if not catch_up() then
    return nil
  end
  local newest = before and "(" .. before or "+inf"
  local found =
    redis.call("ZRANGE", key.index(index), newest, "-inf", "BYSCORE", "REV", "LIMIT", 0, limit + 1, "WITHSCORES")
  local listed = {}
  for place = 1, math.min(#found, 2 * limit), 2 do
    local thread = summary(found[place], numbers.whole(found[place + 1]))
    if thread then
      table.insert(listed, thread)
    else -- Version 0.1 has removed it, or let it expire.
      redis.call("ZREM", key.index(index), found[place])
    end
  end
  return { threads = listed, next = #found > 2 * limit and numbers.whole(found[2 * limit]) or nil }
end
