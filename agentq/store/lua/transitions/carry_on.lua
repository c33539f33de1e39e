-- Does a page of the work that the caller's last script left.
local resuming = require("resuming")

return function(names)
  resuming.carry_on(names)
end
