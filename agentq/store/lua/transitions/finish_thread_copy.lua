-- Lets a thread expire that a client has changed, and has then copied to the archive.
local archiving = require("archiving")

return function(space, changes)
  archiving.note_copy(space, changes)
end
