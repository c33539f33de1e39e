-- Adds a model call to its run's record, the usage of that run and its ancestors, the counters, budgets and rate.
local events = require("events")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")

local key, field = schema.key, schema.field
local billing = {}

function billing.charge(run, step, bill)
  step.open_bill = nil
  local entry = bill.entry or cjson.encode({ model = bill.model, usage = bill.usage })
  records.weigh(run, entry)
  events.emit(run, "_billed", step, entry)
  local payer = run
  while payer do
    payer.usage = payer.usage or {}
    for name, amount in pairs(bill.usage) do
      payer.usage[name] = (payer.usage[name] or 0) + amount
    end
    if payer.revision then -- A late bill must reach the archive too.
      payer.unsettled = true
    end
    records.touch(payer)
    for name, amount in pairs(payer.batch and bill.usage or {}) do
      if amount > 0 then
        redis.call("HINCRBYFLOAT", key.batch(payer.batch), field.usage(name), amount)
      end
    end
    payer = payer.parent and records.find_run(payer.parent)
  end
  for name, amount in pairs(bill.usage) do
    if amount > 0 then
      events.count(run, name, amount)
    end
  end
  for id in pairs(run.budgets or {}) do
    for measure, amount in pairs(bill.spent) do
      redis.call("HINCRBY", key.limit(id), field.spent(measure), numbers.whole(amount))
    end
    limits.freed[id] = true
  end
  -- The rate limit was charged with an estimate.
  if bill.rate_correction or bill.rate_corrections then
    local rate = key.rate(bill.endpoint or bill.model)
    local corrections = bill.rate_corrections or {}
    corrections.tokens = bill.rate_correction
    for measure, time in pairs(redis.call("EXISTS", rate) == 1 and corrections or {}) do
      redis.call("HINCRBYFLOAT", rate, field.used_until(measure), time)
    end
  end
end

return billing
