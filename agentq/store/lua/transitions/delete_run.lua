-- Removes an ended run and its child runs.
local deletion = require("deletion")

return function(run_id)
  return deletion.delete(run_id)
end
