-- Removes a thread's history, and its runs, which must all have ended. Gives whether they had.
local deletion = require("deletion")

return function(space)
  return deletion.delete_thread(space)
end
