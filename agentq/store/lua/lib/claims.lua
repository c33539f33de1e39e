-- What a worker's claim and the dispatcher's look have in common.
local journal = require("journal")
local numbers = require("numbers")
local rates = require("rates")
local records = require("records")
local runs = require("runs")
local schema = require("schema")
local secrets = require("secrets")
local steps = require("steps")

local key, field = schema.key, schema.field
local claims = {}

function claims.find(run_id, step_id)
  local run = records.load_run(run_id)
  local step = run and records.load_step(run, step_id)
  if run and not step then
    runs.fail_if_evicted(run)
  end
  return run, step
end

-- A step that has been lost twice may be what kills its workers, so each worker runs one such step at a time.
local function is_suspect(step)
  return (step.lost or 0) >= 2
end

-- Gives true if the step must wait for a worker that runs no other suspect. Otherwise this worker's place is the step's.
function claims.sets_suspect_aside(run, step, worker, lease)
  if not is_suspect(step) then
    return false
  end
  local other = redis.call("GET", key.suspect(worker))
  local rival = other and select(2, records.find_step(other))
  if rival and rival ~= step and rival.token and rival.worker == worker and is_suspect(rival) then
    steps.wait(run, step, numbers.now + math.floor(lease / 4), "suspect", "a worker that runs no other suspect step")
    return true
  end
  local lasts = numbers.whole((step.timeout or 0) + 2 * lease)
  redis.call("SET", key.suspect(worker), records.address(run, step), "PX", lasts)
  return false
end

-- All that the step's task needs. `heeds_pause` is for a step that may be about to call the model.
function claims.describe(run, step, heeds_pause)
  return {
    run = run,
    step = step,
    input = records.get(run, field.step_input(step.id)),
    journal = journal.read(run, step),
    secrets = secrets.of(run),
    paused = heeds_pause and rates.paused_for(run.endpoint or run.model) or 0,
    prices = heeds_pause and redis.call("HGET", key.prices(), field.prices_version()) or nil,
  }
end

return claims
