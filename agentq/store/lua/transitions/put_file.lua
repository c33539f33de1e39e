-- Gives a name to bytes that a step has uploaded. Only the attempt whose token counts can, so no stale one overwrites.
local commits = require("commits")
local files = require("files")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field

return function(commit, texts, folder, file, only_own)
  local run, step = commits.target(commit)
  if not run then
    return nil
  end
  commits.apply(run, step, commit.progress, texts)
  local versions, bytes, current =
    unpack(redis.call("HMGET", key.files(folder), field.versions(), field.bytes(), field.file(file.name)))
  file.at, file.writer = numbers.now, records.address(run, step)
  if only_own and current and cjson.decode(current).writer ~= file.writer then
    return "overtaken"
  elseif tonumber(versions or 0) >= schema.FILE_VERSIONS then
    return "too_many"
  elseif tonumber(bytes or 0) + (file.size or 0) > schema.FOLDER_BYTES then
    return "too_large"
  end
  files.add(folder, file)
  return "stored"
end
