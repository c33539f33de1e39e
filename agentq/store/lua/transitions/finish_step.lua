-- Ends a step with its result.
local commits = require("commits")
local end_hooks = require("end_hooks")
local events = require("events")
local notices = require("notices")
local numbers = require("numbers")
local schema = require("schema")
local steps = require("steps")

local function bucket_of(seconds)
  for _, bound in ipairs(schema.STEP_SECONDS) do
    if seconds <= bound then
      return bound
    end
  end
  return "+Inf"
end

return function(commit, texts, result, in_chord)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  commits.apply(run, step, commit.progress, texts)
  events.discard_text(run, step)
  if step.claimed then
    local seconds = math.max(numbers.now - step.claimed, 0) / 1000 -- Redis's clock may have stepped back.
    events.count(run, "steps:" .. step.kind .. ":" .. bucket_of(seconds))
    events.count(run, "step_seconds:" .. step.kind, seconds)
  end
  if step.kind == "notice" and result == '"gone"' then
    notices.stop_telling(run, step)
  end
  if step.is_end_hook then
    end_hooks.finish(run, step)
  end
  steps.complete(run, step, result, in_chord)
  return true
end
