-- Removes ended runs, each after its child runs, so that whatever is left of a tree can be found from its top.
local archiving = require("archiving")
local chores = require("chores")
local files = require("files")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local steps = require("steps")
local thread_list = require("thread_list")
local threads = require("threads")

local key = schema.key
local deletion = {}

local PAGE = 20

local function drop(run, step)
  steps.drop(run, step)
  return true
end

local function erase(run)
  chores.spend(runs.EFFORT)
  for index in string.gmatch(schema.index.status(run.status) .. " " .. run.indexes, "%S+") do
    redis.call("ZREM", key.index(index), run.id)
  end
  redis.call("ZREM", key.expiring(), retention.expiring_entry(run))
  if run.batch and redis.call("EXISTS", key.batch(run.batch)) == 1 then
    redis.call("HINCRBY", key.batch(run.batch), schema.field.count(run.status), -1)
  end
  if run.files then
    files.give_up(run)
  end
  if run.revision then
    archiving.forget(run)
  end
  redis.call("UNLINK", unpack(retention.run_keys(run)))
  records.forget_run(run)
end

-- Removes the runs in an index, with their child runs. Gives whether that was all of them.
local function remove_listed(index, remove)
  repeat
    local ids = redis.call("ZRANGE", index, 0, PAGE - 1)
    for _, id in ipairs(ids) do
      local run = records.load_run(id)
      if chores.must_pause() or (run and not remove(run)) then
        return false
      elseif not run then -- It has expired.
        redis.call("ZREM", index, id)
        chores.spend(1)
      end
    end
  until #ids < PAGE
  return true
end

-- Gives whether it is gone.
local function remove(run)
  runs.cancel(run, "Its parent run was deleted.") -- The closing of its parent may not have reached it.
  run.deleting, run.closing = run.deleting or {}, nil
  records.touch(run)
  if remove_listed(key.index(schema.index.parent(run.id)), remove) and records.walk_steps(run, run.deleting, drop) then
    erase(run)
    return true
  end
  return false
end

function deletion.delete(id)
  local run = records.load_run(id)
  if run and not records.has_ended(run) then
    return "unfinished"
  elseif run and run.parent and records.load_run(run.parent) then
    return "child"
  elseif run and not remove(run) then
    chores.leave("delete", id)
  end
  return "deleted"
end

-- Gives whether all of its runs had ended.
function deletion.delete_thread(space)
  threads.check_format(space)
  if redis.call("LLEN", key.thread_line(space)) > 0 then
    return false
  elseif remove_listed(key.index(schema.index.thread(space)), remove) then
    thread_list.remove(space)
    redis.call("UNLINK", key.thread_unarchived(space), unpack(retention.thread_keys(space)))
  else
    chores.leave("delete_thread", space)
  end
  return true
end

return deletion
