-- Adds entries to the history of a thread that has no unfinished run, and begins the thread if it is new.
-- `places` has the entry of each message whose id the caller chose, by the id's digest.
local archiving = require("archiving")
local numbers = require("numbers")
local retention = require("retention")
local schema = require("schema")
local thread_list = require("thread_list")
local threads = require("threads")

local key, field, now = schema.key, schema.field, numbers.now

local function refusal(space, places)
  local found = threads.refusal(space) or redis.call("EXISTS", key.thread_line(space)) == 1 and "thread_busy"
  for message in pairs(places) do
    found = found or redis.call("HEXISTS", key.history(space), field.place(message)) == 1 and "known_id"
  end
  return found
end

return function(space, about, entries, places, lasts, texts)
  local thread, history = key.thread(space), key.history(space)
  if redis.call("HEXISTS", history, entries[1].id) == 1 then -- This call is sent again, after a lost reply.
    return "appended"
  end
  local refused = refusal(space, places)
  if refused then
    return refused
  end

  local head, bytes = threads.head(space) or "-", 0
  for digest, text in pairs(texts) do
    bytes = bytes + #text * redis.call("HSETNX", key.texts(space), digest, text)
  end
  for _, entry in ipairs(entries) do
    redis.call("HSET", history, entry.id, head .. " + " .. entry.messages)
    head, bytes = entry.id, bytes + #entry.messages
  end
  for message, entry in pairs(places) do
    redis.call("HSET", history, field.place(message), entry)
  end
  local kept_until = math.max(tonumber(redis.call("HGET", thread, field.kept_until()) or 0), now + lasts)
  redis.call("HSET", thread, field.head(), head, field.kept_until(), numbers.whole(kept_until))
  redis.call("HSETNX", thread, field.last_run(), "") -- A history without this field passes for an evicted thread's.
  redis.call("HINCRBY", thread, field.bytes(), numbers.whole(bytes))
  about.time = now
  thread_list.add(space, about, redis.call("INCR", key.sequence()))
  retention.release_thread(space)
  thread_list.release(space)
  if redis.call("EXISTS", key.archiving()) == 1 then
    archiving.note_change(space)
  end
  return "appended"
end
