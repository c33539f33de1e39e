-- Whether a thread exists, and its head as its last ended run left it or, if `live`, as the run in turn has it now.
local records = require("records")
local schema = require("schema")
local thread_list = require("thread_list")
local threads = require("threads")

local key = schema.key

local MOST_WAITING = 100

-- Gives the head, and the messages that its unfinished runs were submitted with and have not added yet.
local function in_progress(space, head)
  local openings, latest = {}, head
  for place, id in ipairs(redis.call("LRANGE", key.thread_line(space), 0, MOST_WAITING)) do
    local run = records.find_run(id)
    -- A run that is retried has left its messages in the thread already.
    if run and place == 1 and ((run.head or head) ~= head or (run.thread_bytes and run.started)) then
      latest = run.head
    elseif run then
      openings[#openings + 1] = records.get(run, schema.field.opening())
    end
  end
  return latest, openings
end

return function(space, live)
  local format = threads.format(space)
  if format > schema.FORMAT then
    return { state = "newer", format = format }
  elseif threads.is_evicted(space) then
    return { state = "evicted" }
  elseif redis.call("EXISTS", key.thread(space)) == 0 then
    return { state = "unknown" }
  end
  local head, openings = threads.head(space), nil
  if live then
    head, openings = in_progress(space, head)
  end
  return { state = "stored", head = head, openings = openings, listed = thread_list.place(space) and true }
end
