-- Tells the fleet that an endpoint has failed. With `pause`, its provider has said how long to stay away.
local health = require("health")
local rates = require("rates")

return function(model, length, again, pause)
  if pause then
    rates.pause(model, length)
    health.mark_up(model) -- The provider's word replaces the cooldown.
  end
  health.mark_down(model, length, again)
  return true
end
