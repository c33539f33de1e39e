-- Removes a thread's history, and its runs, which must all have ended. Gives whether they had.
local deletion = require("deletion")
local schema = require("schema")

return function(space)
  local is_idle = redis.call("LLEN", schema.key.thread_line(space)) == 0
  if is_idle and redis.call("HEXISTS", schema.key.thread(space), schema.field.owed_end_hooks()) == 1 then
    return "ending"
  end
  return deletion.delete_thread(space)
end
