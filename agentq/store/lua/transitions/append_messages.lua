-- Adds entries to the history of a thread that has no unfinished run, and begins the thread if it is new.
-- `places` has the entry of each message whose id the caller chose, by the id's digest.
local archiving = require("archiving")
local numbers = require("numbers")
local retention = require("retention")
local schema = require("schema")
local thread_list = require("thread_list")
local threads = require("threads")

local key, field, now = schema.key, schema.field, numbers.now

-- A command for each of 10,000 messages would keep Redis too long, and Lua cannot unpack so many at once.
local PAGE = 2000

local function page_of(list, first)
  return unpack(list, first, math.min(first + PAGE - 1, #list))
end

local function has_any(history, names)
  for first = 1, #names, PAGE do
    for _, found in ipairs(redis.call("HMGET", history, page_of(names, first))) do
      if found then
        return true
      end
    end
  end
  return false
end

return function(space, about, entries, places, lasts, texts)
  local thread, history = key.thread(space), key.history(space)
  if redis.call("HEXISTS", history, entries[1].id) == 1 then -- This call is sent again, after a lost reply.
    return "appended"
  end
  local names, fields = {}, {}
  for message, entry in pairs(places) do
    local name, count = field.place(message), #names
    names[count + 1], fields[2 * count + 1], fields[2 * count + 2] = name, name, entry
  end
  local refused = threads.refusal(space)
    or redis.call("EXISTS", key.thread_line(space)) == 1 and "thread_busy"
    or has_any(history, names) and "known_id"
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
  for first = 1, #fields, PAGE do
    redis.call("HSET", history, page_of(fields, first))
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
