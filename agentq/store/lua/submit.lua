-- Stores new runs, or finds those that their ids or idempotency keys already name. It stops at the first refusal.
local submissions = args.submissions
-- A batch keeps this many items in the broker, and each that starts lets in the next. So submitting sends few
-- messages, and a later batch does not wait behind the whole of an earlier one.
local WINDOW = 100

local texts = {}
for i = 3, #ARGV, 2 do texts[ARGV[i]] = ARGV[i + 1] end

local function submit(new)
  local run = new.run
  local batch_of = run.batch and redis.call('HGET', key.batch(run.batch), 'fingerprint')
  if batch_of and batch_of ~= run.fingerprint then return {id = run.batch, refused = 'other_inputs'} end
  local known = load_run(run.idempotency and redis.call('GET', key.idempotency(run.idempotency)) or run.id)
  if known then
    if known.fingerprint ~= run.fingerprint then return {id = known.id, refused = 'other_input'} end
    for _, target in ipairs(new.targets) do add_target(known, target) end
    return {id = known.id}
  end

  local line = key.thread_line(run.space)
  local ahead = run.in_thread and redis.call('LRANGE', line, 0, new.busy == 'interrupt' and -1 or 0) or {}
  if ahead[1] and new.busy == 'reject' then return {id = ahead[1], refused = 'thread_busy'} end
  if new.busy == 'interrupt' then
    -- From the back, so that no run is begun only to be cancelled.
    for i = #ahead, 1, -1 do
      end_run(load_run(ahead[i]), 'cancelled', {code = 'cancelled', message = 'A newer run of its thread interrupted it.'})
    end
    ahead = {}
  end

  if new.fork then
    redis.call('COPY', key.history(new.fork.space), key.history(run.space))
    redis.call('COPY', key.texts(new.fork.space), key.texts(run.space))
    each('PERSIST', {key.history(run.space), key.texts(run.space)})
    put(run, 'input:' .. ROOT, new.fork.cursor)
  end
  if new.batch_budget then open_budget('budget:batch:' .. run.batch, new.batch_budget) end
  if new.start_after then run.start_at = now + new.start_after end
  if new.deadline_after then run.deadline = now + new.deadline_after end
  create_run(run, new.input, new.budget)
  for _, name in ipairs(new.texts) do redis.call('HSETNX', key.texts(run.space), name, texts[name]) end
  if run.idempotency then redis.call('SET', key.idempotency(run.idempotency), run.id) end
  for _, target in ipairs(new.targets) do add_target(run, target) end
  if run.in_thread then
    redis.call('HSET', key.thread(run.space), 'last_run', run.id)
    redis.call('RPUSH', line, run.id)
  end
  if run.batch then
    redis.call('HSET', key.batch(run.batch), 'fingerprint', run.fingerprint)
    -- A tenant's cap holds the items back already.
    if not run.caps then load_step(run, ROOT).caps = {['batch:' .. run.batch] = WINDOW} end
  end
  if not ahead[1] then begin(run) end
  return {id = run.id, created = true}
end

local answer
for _, new in ipairs(submissions) do
  answer = submit(new)
  if answer.refused then break end
end
return answer
