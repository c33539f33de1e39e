-- Adds a page of files to a folder that a submit is about to claim. If none does, the folder is removed.
local files = require("files")

local UNCLAIMED_FOLDER_LASTS = 86400000

return function(folder, page)
  files.look_after(folder, UNCLAIMED_FOLDER_LASTS)
  for _, file in ipairs(page) do
    files.add(folder, file)
  end
end
