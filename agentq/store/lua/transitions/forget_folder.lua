-- Removes the list of a folder whose bytes are gone.
local files = require("files")
local schema = require("schema")

local key = schema.key

-- A step that was cancelled may still be uploading, so the folder is emptied once more after this long.
local UPLOAD_LASTS = 3600000

return function(folder)
  if redis.call("UNLINK", key.files(folder)) == 1 then
    files.look_after(folder, UPLOAD_LASTS)
  else
    redis.call("ZREM", key.folders(), folder)
  end
end
