-- Gives the calls of a Message Batch their outcomes, and wakes their steps. A reply is billed even if its run has ended.
local billing = require("billing")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local key, field = schema.key, schema.field

local function deliver(run, call, result, texts)
  local step = records.load_step(run, call.step)
  local is_awaited = step and step.batched and step.batched.calls[#step.batched.calls] == result.id
  local own = {}
  for _, name in ipairs(result.texts) do
    own[name] = texts[name]
  end
  records.save_texts(run, own)
  -- These may be the first texts of a thread that is already set to expire.
  local thread_lasts = next(own) and redis.call("PTTL", key.thread(run.space)) or 0
  if thread_lasts > 0 then
    redis.call("PEXPIRE", key.texts(run.space), numbers.whole(thread_lasts))
  end
  if result.bill then
    -- The step may be gone, or have the open bill of a later call.
    billing.charge(run, { id = call.step, node = call.node, attempt = call.attempt }, result.bill)
  end
  if is_awaited and result.outcome then
    records.put(run, field.batched(result.id), result.outcome)
    records.weigh(run, result.outcome)
    run.unsettled = run.revision and true -- The archive's copy must have it, for a retry.
  end
  if is_awaited and step.state == "waiting" and step.wait_code == "message_batch" and not records.has_ended(run) then
    limits.release_all(step)
    steps.wake(run, step)
  end
end

return function(batch_id, results, texts)
  for _, result in ipairs(results) do
    local stored = redis.call("HGET", key.batched_calls(batch_id), result.id)
    local call = stored and cjson.decode(stored)
    local run = call and records.load_run(call.run)
    redis.call("HDEL", key.batched_calls(batch_id), result.id)
    redis.call("UNLINK", key.batched_request(result.id))
    if run and run.created == call.created and not run.deleting then
      deliver(run, call, result, texts)
    end
  end
end
