-- Lists the waits of steps that version 0.1 left unlisted. Saving a step is what lists it.
local records = require("records")

return function(addresses)
  for _, address in ipairs(addresses) do
    local run, step = records.find_step(address)
    if step and not step.listed then
      records.touch(run, step)
    end
  end
end
