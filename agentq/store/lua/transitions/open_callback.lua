-- Gives the secret of a tool call's callback token, which the first attempt to ask for it chooses.
local commits = require("commits")
local records = require("records")
local schema = require("schema")

local field = schema.field

return function(commit, texts, secret, input)
  local run, step = commits.target(commit)
  if not run then
    return nil
  end
  commits.apply(run, step, commit.progress, texts)
  if not records.get(run, field.callback(step.id)) then
    records.put(run, field.callback(step.id), secret)
    records.put(run, field.step_input(step.id), input)
  end
  return records.get(run, field.callback(step.id))
end
