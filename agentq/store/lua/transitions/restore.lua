-- Puts a page of an archived run, thread or batch back. Nothing finds it before the last page, which has its `head`:
-- a run's record, or a group's hash. Several readers may do this at once. Gives false if another has finished.
local archiving = require("archiving")
local files = require("files")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local thread_list = require("thread_list")

local key, field, now = schema.key, schema.field, numbers.now

-- The keys of a reader that dies half-way go after this long.
local UNFINISHED_LASTS = 600000

local WRITERS = {
  hash = function(name, item)
    redis.call("HSET", name, item[1], item[2])
  end,
  stream = function(name, item)
    redis.pcall("XADD", name, unpack(item)) -- It refuses an entry that it has.
  end,
  list = function(name, item)
    if redis.call("LLEN", name) == tonumber(item[1]) then
      redis.call("RPUSH", name, item[2])
    end
  end,
  zset = function(name, item)
    redis.call("ZADD", name, item[2], item[1])
  end,
  set = function(name, item)
    redis.call("SADD", name, item[1])
  end,
  string = function(name, item)
    redis.call("SET", name, item[1])
  end,
}

local function finish_run(head)
  local run = cjson.decode(head[field.record()])
  -- Its notices were not copied.
  run.held, run.unsettled, run.closing, run.delivering, run.owed_end_hooks = nil, nil, nil, nil, nil
  run.archived, run.restored, run.revised_for, run.kept_until = true, true, run.ended, nil
  records.add_run(run)
  records.touch(run)
  for index in string.gmatch(schema.index.status(run.status) .. " " .. run.indexes, "%S+") do
    redis.call("ZADD", key.index(index), run.sequence, run.id)
  end
  archiving.keep(run)
end

local function finish_group(kind, id, owner, head, position)
  for name, value in pairs(head) do
    redis.call("HSET", owner, name, value)
  end
  if kind == "thread" then
    redis.call("SADD", key.archived_threads(), id)
    redis.call("HDEL", owner, field.kept_until(), field.owed_end_hooks())
    if head[field.indexes()] then
      thread_list.add(id, { name = head[field.name()], indexes = head[field.indexes()] }, position)
    end
  end
  archiving.expire_group(kind, id, now + schema.GROUP_KEPT)
end

return function(kind, id, parts, folders, head, position)
  local owner = kind == "run" and key.run(id) or kind == "thread" and key.thread(id) or key.batch(id)
  if redis.call(unpack(kind == "run" and { "HEXISTS", owner, field.record() } or { "EXISTS", owner })) == 1 then
    return false
  end
  for _, part in ipairs(parts) do
    for _, item in ipairs(part.items) do
      WRITERS[part.type](key.named(part.key), item)
    end
    redis.call("PEXPIREAT", key.named(part.key), numbers.whole(now + UNFINISHED_LASTS))
  end
  for _, folder in ipairs(folders) do
    redis.call("HSET", key.files(folder), field.archived(), 1, field.owner(), owner)
    redis.call("PERSIST", key.files(folder))
    files.look_after(folder, head and 0 or UNFINISHED_LASTS)
  end
  if head and kind == "run" then
    finish_run(head)
  elseif head then
    finish_group(kind, id, owner, head, position)
  end
  return true
end
