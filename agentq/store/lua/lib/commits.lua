-- What every commit of a step does: it checks the token, and stores the events, history, journal entries and bills.
local billing = require("billing")
local events = require("events")
local formats = require("formats")
local journal = require("journal")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local runs = require("runs")
local schema = require("schema")

local key = schema.key
local commits = {}

-- The limit that a run has passed, in words. It is judged before a commit, so the last one can take it a little past.
local function excess(run, step)
  if (run.bytes or 0) > schema.RUN_BYTES then
    return string.format(
      "The run has stored more than the limit of %d MB. Keep large data elsewhere.",
      schema.RUN_BYTES / 2 ^ 20
    )
  elseif (run.events or 0) > schema.RUN_EVENTS then
    return string.format(
      "The run has more than the limit of %d events. Split its work among several runs.",
      schema.RUN_EVENTS
    )
  elseif (step.slots or 0) > schema.JOURNAL_SLOTS then
    return string.format(
      "The node '%s' has made more than the limit of %d context calls. Loop through an edge instead.",
      step.node or "",
      schema.JOURNAL_SLOTS
    )
  end
end

-- The run and the step that a commit is for, if its token is still the one that counts.
function commits.target(commit)
  local run = records.load_run(commit.run)
  local step = run and records.load_step(run, commit.step)
  if not step or step.token ~= commit.token then
    return nil
  end
  -- A failover can lose a commit. Those that build on it are refused, and the step goes on from what was kept.
  if commit.progress and commit.progress.number > (step.commits or 0) + 1 then
    return nil
  end
  if step.kind == "notice" then
    return run, step
  end
  local problem = excess(run, step)
  if problem then
    runs.finish(run, "failed", nil, { code = "too_large", message = problem })
  end
  -- The steps of a large run are closed in pages, after it has ended.
  if records.has_ended(run) then
    return nil
  end
  return run, step
end

function commits.release_budgets(run, step)
  for id in pairs(run.budgets or {}) do
    limits.release(step, id)
  end
end

local function emit(run, step, event)
  if event.type == "model_started" then
    events.discard_text(run, step) -- The call before failed, and was caught.
  elseif event.type == "text_delta" or event.type == "reasoning_delta" then
    step.streaming = true
  elseif event.type == "model_finished" then
    step.streaming = nil
  end
  run.events = (run.events or 0) + 1
  records.weigh(run, event.data)
  events.emit(run, event.type, event.step and { id = event.step } or step, event.data, event.node)
end

-- A run starts with the first commit of its dispatcher that leads somewhere.
function commits.mark_started(run, step)
  if step.kind == "dispatch" and not run.started then
    run.started = numbers.now
    events.emit(run, "run_started", nil, { agent = run.agent, parent = run.parent, parent_step = run.parent_step })
  end
end

function commits.apply(run, step, progress, texts)
  records.save_texts(run, texts)
  -- A commit that is sent again after a lost reply has the same number.
  if step.kind ~= "dispatch" and progress.number <= (step.commits or 0) then
    return
  end
  step.commits = progress.number
  if progress.format then
    formats.raise(run)
  end
  for _, event in ipairs(progress.events) do
    emit(run, step, event)
  end
  for id, entry in pairs(progress.history) do
    if redis.call("HSETNX", key.history(run.space), id, entry) == 1 then
      records.weigh(run, entry)
    end
  end
  run.head = progress.head or run.head
  for _, entry in ipairs(progress.entries) do
    journal.write(run, step, entry.slot, entry.asked, entry.value)
    step.lost, step.setbacks = nil, nil
  end
  for _, bill in ipairs(progress.bills) do
    commits.release_budgets(run, step)
    billing.charge(run, step, bill)
  end
  step.open_bill = progress.open_bill or step.open_bill
  for name, amount in pairs(progress.counts) do
    events.count(run, name, amount)
  end
  records.touch(run, step)
end

return commits
