-- Gives those of these folders, or else of the ones that are due, whose owner is gone. The caller removes their bytes.
local files = require("files")
local numbers = require("numbers")
local schema = require("schema")

local key, field = schema.key, schema.field

local PAGE = 100
-- After this long, another worker takes a removal up.
local REMOVAL_LASTS = 60000

local function is_abandoned(folder)
  local owner, retention, archived =
    unpack(redis.call("HMGET", key.files(folder), field.owner(), field.retention(), field.archived()))
  if owner and redis.call("HEXISTS", owner, field.folder(folder)) == 1 then
    -- An owner that has no expiry yet will last for at least its retention.
    local left = redis.call("PTTL", owner)
    files.look_after(folder, math.min(left >= 0 and left + 1 or tonumber(retention), files.LONGEST_PAUSE))
  elseif archived then
    redis.call("UNLINK", key.files(folder))
    redis.call("ZREM", key.folders(), folder)
  else
    files.look_after(folder, REMOVAL_LASTS)
    return true
  end
end

return function(folders)
  local due = folders or redis.call("ZRANGE", key.folders(), "-inf", numbers.now, "BYSCORE", "LIMIT", 0, PAGE)
  local abandoned = {}
  for _, folder in ipairs(due) do
    -- One that is not listed may be an archived run's.
    if redis.call("ZSCORE", key.folders(), folder) and is_abandoned(folder) then
      table.insert(abandoned, folder)
    end
  end
  return { abandoned = abandoned, more = #due == PAGE }
end
