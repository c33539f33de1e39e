-- Stores new runs, or finds those that their ids or idempotency keys already name. It stops at the first refusal.
local batches = require("batches")
local files = require("files")
local interrupts = require("interrupts")
local limits = require("limits")
local notices = require("notices")
local numbers = require("numbers")
local records = require("records")
local retention = require("retention")
local runs = require("runs")
local schema = require("schema")
local secrets = require("secrets")
local threads = require("threads")

local key, field, now = schema.key, schema.field, numbers.now

-- A batch keeps this many items in the broker, and each that starts lets in the next. So submitting sends few
-- messages, and a later batch does not wait behind the whole of an earlier one.
local WINDOW = 100

-- The client has staged a copy of the conversation, which would expire.
local function start_from(run, cursor)
  retention.keep({ key.history(run.space), key.texts(run.space) })
  records.put(run, field.step_input(records.ROOT), cursor)
end

local function join_batch(run, size, budget)
  batches.join(run, size)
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
  if new.cursor then
    start_from(run, new.cursor)
  end
  run.start_at = new.start_after and now + new.start_after
  run.deadline = new.deadline_after and now + new.deadline_after
  runs.create(run, new.input, new.budget)
  for _, digest in ipairs(new.texts) do
    records.save_texts(run, { [digest] = texts[digest] })
  end
  secrets.keep(run, new.secrets)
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
    join_batch(run, new.batch_size, new.batch_budget)
  end
  if run.files or run.batch_files then
    files.keep(run)
  end
end

-- The answer for a run that was submitted before, and has left Redis for the archive.
local function find_archived(new, id, batch_is_here)
  local run = new.run
  if run.batch and not batch_is_here and redis.call("EXISTS", key.archived_batch(run.batch)) == 1 then
    return { outcome = "archived_batch", id = run.batch }
  end
  local fingerprint = redis.call("GET", key.archived_run(id))
  if fingerprint and fingerprint ~= run.fingerprint then
    return { outcome = "other_input", id = id }
  end
  -- Only the run itself knows whether these targets have been told of its end.
  return fingerprint and { outcome = #new.targets > 0 and not run.batch and "archived" or "known", id = id }
end

local function submit(new, texts)
  local run = new.run
  local batch_of = run.batch and redis.call("HGET", key.batch(run.batch), field.fingerprint())
  if batch_of and batch_of ~= run.fingerprint then
    return { outcome = "other_inputs", id = run.batch }
  end
  local id = run.idempotency and redis.call("GET", key.idempotency(run.idempotency)) or run.id
  local known = records.load_run(id)
  local archived = not known and (id ~= run.id or run.repeatable or run.batch) and find_archived(new, id, batch_of)
  if archived then
    return archived
  end
  if known and known.fingerprint ~= run.fingerprint then
    return { outcome = "other_input", id = known.id }
  elseif known then
    for _, target in ipairs(new.targets) do
      notices.add_target(known, target)
    end
    return { outcome = "known", id = known.id }
  end

  local refusal = run.in_thread and threads.refusal(run.space)
  if refusal then
    return { outcome = refusal, id = run.id }
  end
  local in_turn = run.in_thread and redis.call("LINDEX", key.thread_line(run.space), 0)
  if in_turn and new.busy == "reject" then
    return { outcome = "thread_busy", id = in_turn }
  end
  create(new, texts)
  if not in_turn then
    runs.begin(run)
  elseif new.busy == "interrupt" then
    interrupts.clear_line(run.space, run.sequence, run.id)
  elseif run.steer then
    local ahead = records.find_run(in_turn)
    if ahead then
      ahead.steered = true
      records.touch(ahead)
    end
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
