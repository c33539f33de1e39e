-- Adds a piece to each reply that a worker's steps are streaming, as a commit of its step.
-- It runs several times a second for each reply, and decoding the records would be most of its cost. So it looks for
-- the usual case in their text. It lists the tokens of all other pieces, which it leaves for `record` to judge.
local events = require("events")
local schema = require("schema")

local key, field = schema.key, schema.field

-- A quote inside a JSON string is escaped, so nothing that a user wrote can look like a member.
local function has(record, member)
  return record and string.find(record, member, 1, true)
end

local function append(run_id, step_id, token, number, node, attempt, kind, data, ancestors, open_bill)
  local steps = key.steps(run_id)
  local step = redis.call("HGET", steps, step_id)
  if not has(step, token) or not has(redis.call("HGET", key.run(run_id), field.record()), '"status":"running"') then
    return false
  end
  local first, last, commits = string.find(step, '"commits":(%d+)', has(step, '"commits":'))
  if tonumber(commits) ~= number - 1 or (data ~= "" and not has(step, '"streaming":true')) then
    return false
  end

  if data ~= "" then
    local run = { id = run_id, parent = ancestors ~= "" and string.match(ancestors, "^%S+"), ancestors = ancestors }
    events.emit(run, kind, { id = step_id, attempt = attempt }, data, node)
  end
  step = string.sub(step, 1, first - 1) .. '"commits":' .. number .. string.sub(step, last + 1)
  if open_bill then
    local decoded = cjson.decode(step)
    decoded.open_bill = open_bill
    step = cjson.encode(decoded)
  end
  redis.call("HSET", steps, step_id, step)
  return true
end

return function(pieces)
  local declined = {}
  for _, piece in ipairs(pieces) do
    if not append(unpack(piece)) then
      table.insert(declined, piece[3])
    end
  end
  events.announce()
  return { declined = declined, may_be_read = events.may_be_read }
end
