-- Makes a step wait for so many child runs, and starts the first of them. `page` names a text with the first items.
local child_runs = require("child_runs")
local commits = require("commits")
local formats = require("formats")
local steps = require("steps")
local windows = require("windows")

return function(commit, texts, page, count, concurrency)
  local run, step = commits.target(commit)
  if not run then
    return false
  end
  formats.raise(run)
  commits.apply(run, step, commit.progress, texts)
  steps.move(run, step, "blocked")
  step.pending, step.loose, step.lost, step.resumed = count, nil, nil, true
  step.priority = windows.class_of(run)
  step.map = { page = page, unstarted = count, concurrency = concurrency }
  child_runs.fill(run.id, step.id)
  return true
end
