-- Keeps what a reader has learnt of a thread: its name, which version 0.1 did not store, and where a message is.
local schema = require("schema")
local thread_list = require("thread_list")

local key, field = schema.key, schema.field

return function(space, about, places)
  if redis.call("EXISTS", key.thread(space)) == 0 then
    return
  end
  if not thread_list.place(space) then
    -- Behind all threads whose last use is known. A list moves it up if it still has a run.
    thread_list.add(space, about, -redis.call("INCR", key.sequence()))
    thread_list.release(space)
  end
  for message, entry in pairs(places) do
    if redis.call("HEXISTS", key.history(space), entry) == 1 then
      redis.call("HSETNX", key.history(space), field.place(message), entry)
    end
  end
end
