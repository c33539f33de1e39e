-- A notice is a step that tells a target about its run: a webhook, the tracer or a Celery task. It outlives the run.
local numbers = require("numbers")
local receivers = require("receivers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local field = schema.field
local notices = {}

-- Gives the step, which its caller wakes.
function notices.add(run, target, about)
  run.notices = (run.notices or 0) + 1
  local step = {
    id = "notice-" .. run.notices,
    kind = "notice",
    name = run.agent .. ".notify",
    queue = run.queue,
    priority = 0,
  }
  records.put(run, field.step_input(step.id), '{"target":' .. target .. ',"about":' .. cjson.encode(about) .. "}")
  return step
end

local function url_of(target)
  return target.url or target.to
end

local function notify(run, target, about)
  local url = url_of(cjson.decode(target))
  if url and run.gone and run.gone[redis.sha1hex(url)] then
    return
  end
  local step = notices.add(run, target, about)
  step.receiver = url and receivers.of(url)
  steps.wake(run, step)
end

local function ending(run)
  return { status = run.status, at = run.ended, code = run.error and run.error.code }
end

function notices.tell_of_end(run)
  for number = 1, run.targets or 0 do
    notify(run, records.get(run, field.target(number)), ending(run))
  end
end

function notices.tell_of_question(run, id)
  for number = 1, run.targets or 0 do
    local target = records.get(run, field.target(number))
    if cjson.decode(target).kind == "webhook" then
      notify(run, target, { status = "waiting", pending = id, at = numbers.now })
    end
  end
end

-- For a type that version 0.1 would send as another. It finds no `url`, so its try fails and leaves the next to us.
function notices.tell_webhooks(run, kind, about)
  about.type, about.at = kind, numbers.now
  for number = 1, run.targets or 0 do
    local target = cjson.decode(records.get(run, field.target(number)))
    if target.kind == "webhook" then
      notify(run, cjson.encode({ kind = "webhook", to = target.url }), about)
    end
  end
end

-- The receiver of this notice has said that it wants no more of them.
function notices.stop_telling(run, step)
  local url = url_of(cjson.decode(records.get(run, field.step_input(step.id))).target)
  run.gone = run.gone or {}
  run.gone[redis.sha1hex(url)] = true
end

function notices.add_target(run, target)
  for number = 1, run.targets or 0 do
    if records.get(run, field.target(number)) == target then
      return
    end
  end
  run.targets = (run.targets or 0) + 1
  records.put(run, field.target(run.targets), target)
  records.touch(run)
  if records.has_ended(run) then
    notify(run, target, ending(run))
  end
end

return notices
