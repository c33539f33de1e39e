-- A page of a Message Batch's calls, each with whether a step still wants its reply.
local records = require("records")
local schema = require("schema")

local PAGE = 100

local function standing(id, call)
  local run = records.find_run(call.run)
  local step = run and records.load_step(run, call.step)
  if not (step and step.batched and step.batched.calls[#step.batched.calls] == id) then
    return "unwanted"
  elseif not records.has_ended(run) then
    return "awaited"
  end
  return records.top_of(run).status == "failed" and "stopped" or "unwanted"
end

return function(batch_id, cursor)
  local following, found = unpack(redis.call("HSCAN", schema.key.batched_calls(batch_id), cursor, "COUNT", PAGE))
  local calls = {}
  for place = 1, #found, 2 do
    local id, call = found[place], cjson.decode(found[place + 1])
    table.insert(calls, { id = id, run = call.run, step = call.step, standing = standing(id, call) })
  end
  return { calls = calls, next = following }
end
