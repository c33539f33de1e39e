-- Has a node wait for the reply to its model call. A new call joins the batch that its group is gathering.
local commits = require("commits")
local events = require("events")
local formats = require("formats")
local limits = require("limits")
local numbers = require("numbers")
local records = require("records")
local schema = require("schema")
local steps = require("steps")

local key, field, now, whole = schema.key, schema.field, numbers.now, numbers.whole

-- A batch ends within a day. After that the step looks whether its call has been lost.
local PATIENCE = 25 * 3600000

-- Gives the batch's id, which is that of its first call.
local function join(run, id, new)
  local batch_id = redis.call("GET", key.gathering(new.group))
  if not batch_id or redis.call("EXISTS", key.message_batch(batch_id)) == 0 then
    batch_id = id
    redis.call("SET", key.gathering(new.group), id, "PX", whole(PATIENCE))
    redis.call("HSET", key.message_batch(id), field.record(), new.batch)
    redis.call("ZADD", key.message_batches(run.agent), whole(now + new.window), id)
  end
  redis.call("HSET", key.batched_calls(batch_id), id, new.call)
  local count = redis.call("HINCRBY", key.message_batch(batch_id), field.calls(), 1)
  local bytes = redis.call("HINCRBY", key.message_batch(batch_id), field.bytes(), whole(new.bytes))
  if count >= schema.MESSAGE_BATCH_CALLS or bytes >= schema.MESSAGE_BATCH_BYTES then
    redis.call("DEL", key.gathering(new.group))
    redis.call("ZADD", key.message_batches(run.agent), whole(now), batch_id)
  end
  return batch_id
end

return function(commit, texts, batched, new)
  local run, step = commits.target(commit)
  local id = batched.calls[#batched.calls]
  if not run then
    -- A commit that is sent again after a lost reply is refused too, and its call has joined.
    local _, waiting = records.find_step(commit.run .. " " .. commit.step)
    if new and not (waiting and waiting.batched and waiting.batched.calls[#waiting.batched.calls] == id) then
      redis.call("UNLINK", key.batched_request(id))
    end
    return false
  end
  formats.raise(run)
  commits.apply(run, step, commit.progress, texts)
  local budget = next(run.budgets or {})
  batched.wants = budget and step.holds and step.holds[budget] or batched.wants
  batched.batch = new and join(run, id, new) or batched.batch
  step.batched, step.lost, step.overdue, step.resumed = batched, nil, nil, true
  steps.wait(run, step, now + PATIENCE, "message_batch", "the model's reply, in a Message Batch")
  if redis.call("HEXISTS", key.batched_calls(batched.batch), id) == 0 then
    steps.wake(run, step)
    return true
  end
  -- The call is in flight, so its reservation must outlast the attempt.
  limits.reserve(step, limits.budget_wants(run, batched.wants))
  events.emit(run, "step_waiting", step, { code = step.wait_code, reason = step.reason })
  return true
end
