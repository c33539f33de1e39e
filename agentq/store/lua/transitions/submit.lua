-- Stores new runs, or finds those that their ids or idempotency keys already name. It stops at the first refusal.
local limits = require("limits")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local threads = require("threads")

local key, field, now = schema.key, schema.field, numbers.now

-- A batch keeps this many items in the broker, and each that starts lets in the next. So submitting sends few
-- messages, and a later batch does not wait behind the whole of an earlier one.
local WINDOW = 100

local function interrupt(space)
  local ahead, head = redis.call("LRANGE", key.thread_line(space), 0, -1), threads.head(space)
  -- From the back, so that no run is begun only to be cancelled.
  for place = #ahead, 1, -1 do
    runs.cancel(records.load_run(ahead[place]), "A newer run of its thread interrupted it.")
  end
  for place, id in ipairs(ahead) do
    local run = records.load_run(id)
    if place > 1 or run.head == head then -- It has added nothing yet.
      threads.add_opening(run)
    end
  end
end

local function copy_fork(run, fork)
  redis.call("COPY", key.history(fork.space), key.history(run.space))
  redis.call("COPY", key.texts(fork.space), key.texts(run.space))
  retention.keep({ key.history(run.space), key.texts(run.space) })
  records.put(run, field.step_input(records.ROOT), fork.cursor)
end

local function join_batch(run, budget)
  redis.call("HSET", key.batch(run.batch), field.fingerprint(), run.fingerprint)
  if budget then
    limits.open_budget(schema.limit.batch_budget(run.batch), budget)
  end
  if not run.caps then -- A tenant's cap keeps the items back already.
    local root = records.load_step(run, records.ROOT)
    root.caps = { [schema.limit.batch_window(run.batch)] = WINDOW }
  end
end

local function create(new, texts)
  local run = new.run
  if new.fork then
    copy_fork(run, new.fork)
  end
  run.start_at = new.start_after and now + new.start_after
  run.deadline = new.deadline_after and now + new.deadline_after
  runs.create(run, new.input, new.budget)
  for _, digest in ipairs(new.texts) do
    redis.call("HSETNX", key.texts(run.space), digest, texts[digest])
  end
  if new.input_notes then
    records.put(run, field.input_notes(), new.input_notes)
  end
  if new.opening then
    records.put(run, field.opening(), new.opening)
  end
  if run.idempotency then
    redis.call("SET", key.idempotency(run.idempotency), run.id)
  end
  for _, target in ipairs(new.targets) do
    notices.add_target(run, target)
  end
  if run.in_thread then
    threads.join(run)
  end
  if run.batch then
    join_batch(run, new.batch_budget)
  end
end

local function submit(new, texts)
  local run = new.run
  local batch_of = run.batch and redis.call("HGET", key.batch(run.batch), field.fingerprint())
  if batch_of and batch_of ~= run.fingerprint then
    return { outcome = "other_inputs", id = run.batch }
  end
  local known = records.load_run(run.idempotency and redis.call("GET", key.idempotency(run.idempotency)) or run.id)
  if known and known.fingerprint ~= run.fingerprint then
    return { outcome = "other_input", id = known.id }
  elseif known then
    for _, target in ipairs(new.targets) do
      notices.add_target(known, target)
    end
    return { outcome = "known", id = known.id }
  end

  if run.in_thread and threads.is_evicted(run.space) then
    return { outcome = "thread_evicted", id = run.id }
  end
  local in_turn = run.in_thread and redis.call("LINDEX", key.thread_line(run.space), 0)
  if in_turn and new.busy == "reject" then
    return { outcome = "thread_busy", id = in_turn }
  elseif in_turn and new.busy == "interrupt" then
    interrupt(run.space)
    in_turn = false
  end
  create(new, texts)
  if not in_turn then
    runs.begin(run)
  end
  return { outcome = "created", id = run.id }
end

return function(submissions, texts)
  local answer
  for _, new in ipairs(submissions) do
    answer = submit(new, texts)
    if answer.outcome ~= "created" and answer.outcome ~= "known" then
      break
    end
  end
  return answer
end
