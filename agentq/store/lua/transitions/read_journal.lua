-- A page of a long journal, for the attempt that has its step. Gives nil if that attempt's token no longer counts.
-- A worker that kept the journal from the claim `since` has the slots before `start`. The step notes each such claim,
-- so a failover that loses one of those slots loses the note too, and the worker is then given the journal afresh.
local journal = require("journal")
local records = require("records")

local MOST_READERS = 64

local function size_of(set)
  local size = 0
  for _ in pairs(set) do
    size = size + 1
  end
  return size
end

return function(run_id, step_id, token, since, start)
  local run = records.load_run(run_id)
  local step = run and records.load_step(run, step_id)
  if not step or step.token ~= token then
    return nil
  end
  step.readers = step.readers or {}
  if not step.readers[since] then
    start = 1
  end
  step.readers[since] = nil
  if size_of(step.readers) >= MOST_READERS then
    step.readers[next(step.readers)] = nil
  end
  step.readers[token] = true
  records.touch(run, step)
  return { first = journal.page(run, step, 0, 1)[1], start = start, entries = journal.page(run, step, start) }
end
