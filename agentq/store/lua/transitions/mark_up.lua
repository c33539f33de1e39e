-- Tells the fleet that an endpoint which was down answers again.
local health = require("health")

return function(model)
  health.mark_up(model)
  return true
end
