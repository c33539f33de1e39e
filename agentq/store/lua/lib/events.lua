-- A run's events, and the namespace's counters.
local schema = require("schema")
local trees = require("trees")

local key = schema.key
local events = { echoed = {} }

local TYPE, STEP, NODE, ATTEMPT, DATA = unpack(schema.EVENT_FIELDS)
local announced, has_pointed = {}, false

-- `data` is a table, or JSON already. Every entry has the same fields, which a stream then stores once.
function events.emit(run, kind, step, data, node)
  if type(data) ~= "string" then
    data = data and cjson.encode(data) or "{}"
  end
  step = step or {}
  local id, attempt = step.id or "", step.attempt and tostring(step.attempt) or "1"
  node = node or step.node or ""
  local cursor =
    redis.call("XADD", key.events(run.id), "*", TYPE, kind, STEP, id, NODE, node, ATTEMPT, attempt, DATA, data)
  if run.echo and string.sub(kind, 1, 1) ~= "_" then -- See Private in the schema.
    local values = { kind, id, node, attempt, data }
    table.insert(
      events.echoed,
      { run = run.id, agent = run.agent, space = run.space, cursor = cursor, values = values }
    )
  end
  if run.parent then
    trees.point(run.ancestors or run.parent, run.id, cursor)
    has_pointed = true
  end
  announced[run.id] = true
  return cursor
end

-- Takes back the text of a model call that will not finish.
function events.discard_text(run, step)
  if step.streaming then
    events.emit(run, "text_discarded", step)
  end
  step.streaming = nil
end

-- A Redis user with no channels is refused, and that must not end a script half-way.
function events.publish(channel)
  local readers = redis.pcall("PUBLISH", channel, "")
  if type(readers) == "table" then
    events.could_not_publish = true
  end
  events.may_be_read = events.may_be_read or readers ~= 0
end

function events.announce()
  for id in pairs(announced) do
    events.publish(key.has_events(id))
  end
  if has_pointed then
    trees.announce(events.publish)
  end
end

function events.count(run, name, amount)
  redis.call("HINCRBYFLOAT", key.counters(), schema.field.counter(name, run.agent), amount or 1)
end

return events
