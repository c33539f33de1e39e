-- Adds the messages of the steers in a run's thread to its history, and tells the step's journal that it did.
-- Gives the new head, if there were any. Until then a steer is an ordinary run in the line, so none can be lost.
-- `offers` has the messages that a worker has screened, by their steers' sequence numbers. An empty one was refused.
local commits = require("commits")
local end_hooks = require("end_hooks")
local events = require("events")
local formats = require("formats")
local journal = require("journal")
local numbers = require("numbers")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local secrets = require("secrets")
local steps = require("steps")

local key, field = schema.key, schema.field

-- Gives the steers that are to join now, and whether others may be left for later.
local function waiting(run, offers)
  local ids = redis.call("LRANGE", key.thread_line(run.space), 1, schema.STEERS)
  local found, is_more = {}, #ids == schema.STEERS
  for _, id in ipairs(ids) do
    local other = records.find_run(id)
    if other and other.steer then
      local messages = offers[numbers.whole(other.sequence)]
      if messages == "" then -- Its own turn will say why. Not even an interrupt puts its message in the thread.
        other.steer = nil
        redis.call("HDEL", key.run(id), field.opening())
        records.touch(other)
      elseif messages and not other.paused then
        table.insert(found, { steer = other, messages = messages })
      else
        is_more = true
      end
    end
  end
  return found, is_more
end

local function join(run, step, steer, messages, head)
  local entry = string.sub(redis.sha1hex(steer.id .. " " .. steer.sequence), 1, 16)
  redis.call("HSET", key.history(run.space), entry, (head or "-") .. " + " .. messages)
  redis.call("LREM", key.thread_line(run.space), 1, steer.id)
  steps.drop(steer, records.load_step(steer, records.ROOT))
  end_hooks.waive(steer)
  secrets.drop(steer)
  -- Were it to fail alone, its sender would send again a message that the model has.
  redis.call("ZREM", key.timers(), runs.deadline_address(steer))
  steer.deadline = nil
  steer.format, steer.started, steer.joined = run.format, numbers.now, run.id
  steer.joined_at = events.emit(run, "steered", step, '{"steer":"' .. steer.id .. '","messages":' .. messages .. "}")
  runs.set_status(steer, "running")
  events.publish(key.has_events(steer.id))
  run.steers = run.steers or {}
  table.insert(run.steers, steer.id)
  run.bytes = (run.bytes or 0) + (steer.bytes or 0) + #messages
  return entry
end

return function(commit, texts, slot, asked, head, offers)
  local run, step = commits.target(commit)
  if not run then
    return nil
  end
  commits.apply(run, step, commit.progress, texts)
  local recorded = records.get(run, field.slot(step.id, slot))
  if recorded then -- This call is sent again, after a lost reply.
    return cjson.decode(recorded)[2]
  end
  local steers, is_more = waiting(run, offers)
  run.steered = is_more or nil
  if #steers == 0 then
    return {}
  end
  formats.raise(run)
  for _, found in ipairs(steers) do
    head = join(run, step, found.steer, found.messages, head)
  end
  run.head = head
  journal.write(run, step, slot, asked, cjson.encode({ head = head }))
  return { head = head }
end
