-- Which versions of an agent's code have worked on a run, and on a step's journal.
local limits = require("limits")
local records = require("records")

local deploys = {}

local MOST_VERSIONS = 50

local function has_version(run, version)
  for _, known in ipairs(run.versions or {}) do
    if known == version then
      return true
    end
  end
  return false
end

-- A worker with this version has claimed the step. Until it records something, it may yet find that it does not fit.
function deploys.enter(run, step, version)
  step.code_before, step.added_version = nil, nil
  if not step.slots then
    step.code = version
  elseif step.code ~= version then
    -- No version has the "+", so none takes a call that another recorded for a fault of its own.
    step.code_before, step.code = step.code, (version or "") .. "+"
  end
  if version and step.kind ~= "notice" and not has_version(run, version) then
    run.versions = run.versions or {}
    table.insert(run.versions, version)
    step.added_version = version
    records.touch(run)
    if #run.versions > MOST_VERSIONS then
      table.remove(run.versions, 1)
    end
  end
end

-- The worker does not fit the step, and so has not worked on it.
function deploys.withdraw(run, step)
  step.code = step.code_before or step.code
  for place, version in ipairs(run.versions or {}) do
    if version == step.added_version then
      table.remove(run.versions, place)
      break
    end
  end
  run.versions = run.versions and run.versions[1] and run.versions or nil
  step.code_before, step.added_version = nil, nil
end

-- A held step is offered to the workers every second or two, and is still held on its way to one.
function deploys.is_held(step)
  local is_offered = step.passed and limits.kind_of(step.passed) == "trial"
  return step.held and (step.wait_code == "misfit" or is_offered)
end

return deploys
