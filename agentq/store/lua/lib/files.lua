-- A folder is the list of the files that a tree of runs or a batch has. Their bytes are at `files_url`.
-- It has no expiry, since Redis cannot remove the bytes. It lasts while its owner's hash names it: see `look_at_folders`.
local numbers = require("numbers")
local schema = require("schema")

local key, field = schema.key, schema.field
local files = { LONGEST_PAUSE = 86400000 } -- Between two looks at a folder.

function files.look_after(folder, delay)
  redis.call("ZADD", key.folders(), numbers.now + delay, folder)
end

local function give(folder, owner, run)
  redis.call("HSET", owner, field.folder(folder), run.sequence)
  redis.call("HSET", key.files(folder), field.owner(), owner, field.retention(), numbers.whole(run.retention))
  redis.call("PERSIST", key.files(folder))
  files.look_after(folder, math.min(run.retention, files.LONGEST_PAUSE))
end

-- A thread's history may refer to the files of any of its turns, so those last as long as it does.
function files.keep(run)
  if run.files then
    give(run.files, run.in_thread and key.thread(run.space) or key.run(run.id), run)
  end
  if run.batch_files and redis.call("HEXISTS", key.batch(run.batch), field.folder(run.batch_files)) == 0 then
    give(run.batch_files, key.batch(run.batch), run)
  end
end

-- For a run that is being deleted.
function files.give_up(run)
  if run.in_thread then
    redis.call("HDEL", key.thread(run.space), field.folder(run.files))
  end
  files.look_after(run.files, 0)
end

-- Makes a FileRecord the newest version of its name.
function files.add(folder, file)
  local list = key.files(folder)
  local replaced = redis.call("HGET", list, field.file(file.name))
  if replaced and cjson.decode(replaced).id == file.id then -- This call is sent again, after a lost reply.
    return
  end
  file.number = redis.call("HINCRBY", list, field.versions(), 1)
  if replaced then
    redis.call("HSET", list, field.replaced(file.number), replaced)
  end
  redis.call("HSET", list, field.file(file.name), cjson.encode(file))
  if file.sha256 then
    local size = numbers.whole(file.size or 0)
    redis.call("HSET", list, field.content(file.sha256), file.id .. " " .. size)
    redis.call("HINCRBY", list, field.bytes(), size)
  end
end

return files
