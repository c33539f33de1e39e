-- Answers a pending approval, question or interrupt. Only the first answer counts.
local answers = require("answers")
local records = require("records")
local runs = require("runs")
local schema = require("schema")

local field = schema.field

return function(run_id, id, value, digest, texts, decision, by)
  local top = records.load_run(run_id)
  local address = top and records.get(top, field.ask(id))
  if not address then
    return "unknown"
  end
  local run, step = records.find_step(address)
  if run and not step then
    runs.fail_if_evicted(run)
  end
  if not step or step.state ~= "waiting" or step.ask ~= id then
    return records.get(top, field.answered(id)) == digest and "answered" or "closed"
  end

  records.save_texts(run, texts)
  records.put(top, field.answered(id), digest)
  answers.give(top, run, step, value, { id = id, decision = decision, by = by })
  records.touch(top)
  return "answered"
end
