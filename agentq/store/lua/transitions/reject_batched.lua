-- Notes that what a Message Batch gave a step has led to an error, so that a retry makes the call again.
local commits = require("commits")

return function(commit, texts, turn)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  commits.apply(run, step, commit.progress, texts)
  if step.batched then
    step.batched.rejected = turn
  end
  return true
end
